/* SPDX-License-Identifier: MIT */
/*
 * ctU thinks in addresses of the virtual range, where each file is contiguous. The pages behind
 * them need not be, and an address with no page is a hole. These functions work on a stretch of
 * addresses: they ask the back end for one physical run after another, or under the module leave
 * that to the MMU. None of them waits for its stores to be durable, and all survive a bad
 * page, as bad.h says.
 */
#pragma once

#include "bad.h"

/* The memory behind @addr, good to the end of its page; NULL in a hole. */
static inline void *space_at(const struct ctu_fs *fs, uint64_t addr)
{
	uint64_t len = 1;

	return fs->backend->resolve(fs, addr, &len);
}

/* The same for a series of addresses, while no page moves. Start with a cleared cursor. */
struct space_cursor {
	uint64_t addr;
	uint8_t *page;
};

static inline void *space_at_cursor(const struct ctu_fs *fs, struct space_cursor *cursor,
				    uint64_t addr)
{
	uint8_t *page = cursor->addr == align_down(addr, CTK_PAGE) ? cursor->page : NULL;

	if (!page) {
		cursor->addr = align_down(addr, CTK_PAGE);
		cursor->page = page = space_at(fs, cursor->addr);
	}
	return page ? page + addr % CTK_PAGE : NULL;
}

/* Holes read as zeros. False if it met a bad page. */
bool space_read(const struct ctu_fs *fs, uint64_t addr, void *buf, uint64_t len);

/* These two need the destination backed. */
void space_write(struct ctu_fs *fs, uint64_t addr, const void *buf, uint64_t len);
void space_copy(struct ctu_fs *fs, uint64_t to, uint64_t from, uint64_t len);

/* Zeroes what is backed, and leaves holes alone. */
void space_zero(struct ctu_fs *fs, uint64_t addr, uint64_t len);

/* Starts the write-back of what is backed in [addr, end). */
void space_flush(const struct ctu_fs *fs, uint64_t addr, uint64_t end);

/* The first address in [addr, end) that is @backed, or that is not; else @end. */
uint64_t space_seek(const struct ctu_fs *fs, uint64_t addr, uint64_t end, bool backed);

/* Backs each page that [addr, end) touches. All or nothing. */
int space_back(struct ctu_fs *fs, uint64_t addr, uint64_t end, unsigned int flags);

/* Releases the pages of [addr, end), which is aligned to pages and may be empty. */
int space_release(struct ctu_fs *fs, uint64_t addr, uint64_t end);

/* Both back ends can read the PPT. */
uint64_t space_backed_pages(const struct ctu_fs *fs, uint64_t addr, uint64_t end);
