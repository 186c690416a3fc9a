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

extern const struct field ctk_super_fields[], ctk_log_fields[], ctu_super_fields[],
	ctu_slot_fields[], ctu_inode_fields[], ctu_header_fields[], ctu_entry_fields[];

/* The one that holds all of @len bytes at @offset, or NULL. */
const struct field *field_at(const struct field *fields, uint64_t offset, uint64_t len);
