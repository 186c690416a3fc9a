/* SPDX-License-Identifier: MIT */
/* Mappings of ctFS's files. libctu maps many of their pages only when they are touched. */
#pragma once

#include "calls.h"

/* msync with this flag is how a signal handler comes to mapping_mend(). */
#define MS_FAULTED 0x63740000

struct fault {
	int number; /* SIGBUS or SIGSEGV; or 0 for none */
	bool store;
	void *address;
};

/* The last one that a probe has met. */
extern _Thread_local volatile struct fault fault_inside;

/* Whether the access should be made again. */
bool mapping_mend(struct fault fault);
bool mapping_mend_probe(void);

/* Ranges that hold every mapping, and perhaps more. They are read without a lock. */
#define SPAN_COUNT 16
extern volatile struct span {
	uintptr_t start, end;
} mapped_spans[SPAN_COUNT];

static inline bool may_be_mapped(uintptr_t start, size_t len)
{
	for (int i = 0; i < SPAN_COUNT; i++)
		if (start < mapped_spans[i].end && start + len > mapped_spans[i].start)
			return true;
	return false;
}

/* buffers.c. The first may run on the program's stack. */
bool buffers_may_be_mapped(const struct frame *frame);
/* Gives the call's result, or RESULT_PASS once its buffers are ready for whoever serves it. */
long buffers_prepare(const struct call *call, struct request *request);

/* futex.c */
long futex_in_mapping(const struct request *request);
