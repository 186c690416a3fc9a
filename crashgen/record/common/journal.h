// SPDX-License-Identifier: MIT
/* Appending to the journal. All but rec_lock() need the lock. */
#pragma once

#include "recorder.h"

extern struct rec_header *rec_header;

void rec_lock(struct rec_thread *thread);
void rec_unlock(struct rec_thread *thread);
void rec_fail(enum rec_fault fault);

/* @bytes is event.length long, if the kind has any. Returns null once the journal has failed. */
struct rec_record *rec_append(struct rec_thread *thread, uintptr_t pc, struct rec_record event,
			      const void *bytes);
bool rec_is_last(const struct rec_record *record);
void rec_extend_last(struct rec_record *record, const void *bytes, size_t length);
void rec_refuse(struct rec_thread *thread, uintptr_t pc, const char *what);

/* Call this when an address may come to hold other code. */
void rec_forget_stacks(void);
