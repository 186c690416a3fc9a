/* SPDX-License-Identifier: MIT */
/* The fields of the structures on the medium, in words. Add a row for each field that you add. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct field {
	const char *name; /* NULL ends a table */
	uint16_t offset, size;
	uint8_t radix; /* in which its value is best read; 0 if it is no number */
};

extern const struct field fields_of_ctk_super[], fields_of_ctk_log[], fields_of_fs_super[],
	fields_of_slot[], fields_of_inode[], fields_of_header[], fields_of_entry[];

/* The one that holds all of @len bytes at @offset, or NULL. */
const struct field *field_at(const struct field *fields, uint64_t offset, uint64_t len);
