/* SPDX-License-Identifier: MIT */
/* Finds the `syscall` instructions of a loaded object, and room for a jump at each. */
#pragma once

#include <link.h>
#include <stdbool.h>
#include <stdint.h>

#include "entry.h"

#define JUMP_SIZE 5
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

/* False if the object has no table of functions, or not exactly one segment of code. */
bool code_of_object(const struct dl_phdr_info *object, struct code *out);

/* Lists the sites that can be replaced, as far as there is @room. Returns their count. */
int sites_find(const struct code *code, struct site *sites, int room);
