// SPDX-License-Identifier: MIT
/* A system call of the program's, which has succeeded. */
#ifndef CRASHGEN_RECORDERS_CALL_H
#define CRASHGEN_RECORDERS_CALL_H

#include "recorder.h"

struct call {
	struct rec_thread *thread;
	uintptr_t pc;
	long number;
	const uintptr_t *args;
	uintptr_t result;
};

#endif
