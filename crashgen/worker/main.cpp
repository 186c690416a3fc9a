// SPDX-License-Identifier: MIT
#include "worker/supervisor.h"

int main(int argc, char **argv)
{
	return crashgen::worker_main(argc, argv, crashgen::make_subject,
				     crashgen::guest_program_experiment);
}
