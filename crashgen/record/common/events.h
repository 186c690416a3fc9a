// SPDX-License-Identifier: MIT
/* What events.c shares with syscalls.c. */
#pragma once

#include "journal.h"
#include "mappings.h"

/* Like rec_find_mapped(), less what lies past the end of the file and so is never kept. */
static inline bool rec_find_in_pool(uintptr_t start, uintptr_t end, struct rec_mapping *part)
{
	for (; rec_find_mapped(start, end, part); start = part->end) {
		if (part->offset >= rec_header->pool_size)
			continue;
		if (part->end - part->start > rec_header->pool_size - part->offset)
			part->end = part->start + (rec_header->pool_size - part->offset);
		return true;
	}
	return false;
}

static inline struct rec_record rec_event_over(enum rec_kind kind, const struct rec_mapping *part)
{
	return (struct rec_record){
		.kind = kind, .offset = part->offset, .length = part->end - part->start};
}
