/* SPDX-License-Identifier: MIT */
/*
 * Bad pages, by their addresses. A file's bytes are only touched under a guard (ctk/pm.h). When
 * that fails, the functions here go over the range again, a page at a time, and retire each page
 * that fails by itself. So a caller that has stored need not be told: it asks whether its range is
 * bad before it shows what it wrote. docs/media-errors.md says what users see.
 */
#pragma once

#include "fs.h"

/* The first address in [addr, end) whose page is known to be bad; else @end. */
__attribute__((cold)) uint64_t bad_find(const struct ctu_fs *fs, uint64_t addr, uint64_t end);

static inline bool space_is_bad(const struct ctu_fs *fs, uint64_t addr, uint64_t end)
{
	return ctk_has_bad(&fs->ctk) && bad_find(fs, addr, end) < end;
}

/* Reads up to the first bad page, and returns how far that is. */
__attribute__((cold)) uint64_t bad_read(struct ctu_fs *fs, uint64_t addr, void *buf, uint64_t len);

/* These leave out the bad pages. A NULL @buf is zeros. */
__attribute__((cold)) void bad_write(struct ctu_fs *fs, uint64_t addr, const void *buf,
				     uint64_t len);
__attribute__((cold)) void bad_copy(struct ctu_fs *fs, uint64_t to, uint64_t from, uint64_t len);
__attribute__((cold)) void bad_flush(const uint8_t *memory, uint64_t len);
