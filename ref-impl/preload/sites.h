/* SPDX-License-Identifier: MIT */
/* Finds the `syscall` instructions of a loaded object, and room for a jump at each. */
#ifndef PRELOAD_SITES_H
#define PRELOAD_SITES_H

#include <link.h>
#include <stdbool.h>
#include <stdint.h>

#define JUMP_SIZE 5
#define SYSCALL_SIZE 2
#define MAX_SITE_SIZE 32

/* An object's code, and the sorted table of its functions that is there for unwinding. */
struct code {
	const uint8_t *start, *end;
	const uint8_t *table_base;
	const struct function_entry *functions;
	uint32_t function_count;
};

/* Whole instructions around a `syscall`. No branch leads into their middle. */
struct site {
	const uint8_t *start, *syscall, *end;
};

typedef bool number_filter(long number);

/* False if the object has no table of functions, or not exactly one segment of code. */
bool code_of_object(const struct dl_phdr_info *object, struct code *out);

/*
 * Lists every site but those that can only make a call that is not @wanted. Returns their count,
 * or -1 with *@stuck at what may be a `syscall` that cannot be replaced.
 */
int sites_find(const struct code *code, number_filter *wanted, struct site *sites, int room,
	       const uint8_t **stuck);

/* A `syscall` that closely follows the loading of a number that is @wanted, or NULL. */
const uint8_t *sites_find_numbered(const struct code *code, number_filter *wanted);

#endif
