/* SPDX-License-Identifier: MIT */
/*
 * What PMDK's pmemcheck must be told. It logs only the ranges that are registered, and cannot tell
 * a streaming store from a cached one. Outside Valgrind a request does nothing.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* @memory is a shared mapping of @fd from its first byte. */
void pmemcheck_register(int fd, void *memory, size_t size);
void pmemcheck_unregister(void *memory, size_t size);

/* Set once pmemcheck has answered a registration. */
extern bool pmemcheck_listens __attribute__((visibility("hidden")));

static inline bool pmemcheck_is_listening(void)
{
	return __builtin_expect(__atomic_load_n(&pmemcheck_listens, __ATOMIC_RELAXED), 0);
}

void pmemcheck_log(const char *text);

/* The stores between the two are non-temporal. */
static inline void pmemcheck_stream_begin(void)
{
	if (pmemcheck_is_listening())
		pmemcheck_log("pm:stream-begin");
}

static inline void pmemcheck_stream_end(void)
{
	if (pmemcheck_is_listening())
		pmemcheck_log("pm:stream-end");
}
