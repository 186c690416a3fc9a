// SPDX-License-Identifier: MIT
/* Turns the journal of the Valgrind tool or the pintool into a verified trace. */
#include <cstdio>
#include <fstream>

#include "recorders/assembler/journal_reader.h"
#include "recorders/assembler/verify.h"

int main(int argc, char **argv)
{
	if (argc != 6) {
		std::fputs("usage: crashgen-assemble RECORDER JOURNAL BEFORE AFTER TRACE\n",
			   stderr);
		return 2;
	}
	try {
		crashgen::Recording recording = crashgen::read_journal(argv[2]);

		crashgen::verify(recording, argv[3], argv[4]);
		recording.traits |= crashgen::verified;
		recording.recorder = argv[1];

		std::ofstream out(argv[5], std::ios::binary);
		crashgen::write_trace(out, recording);
		out.close();
		if (!out)
			throw std::runtime_error(std::string("cannot write ") + argv[5]);
	} catch (const std::exception &error) {
		std::fprintf(stderr, "%s\n", error.what());
		return 1;
	}
	return 0;
}
