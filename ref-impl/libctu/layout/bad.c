// SPDX-License-Identifier: MIT
#include "bad.h"

/* The bytes from @addr to the end of its page, or @len. */
static uint64_t bad_step(uint64_t addr, uint64_t len)
{
	return min64(len, CTK_PAGE - addr % CTK_PAGE);
}

uint64_t bad_find(const struct ctu_fs *fs, uint64_t addr, uint64_t end)
{
	for (uint64_t run; addr < end; addr += run) {
		const uint8_t *memory;
		uint64_t offset, found;

		run = end - addr;
		memory = ctk_resolve(&fs->ctk, addr, &run);
		if (!memory)
			continue;
		offset = memory - fs->ctk.image;
		found = ctk_find_bad(&fs->ctk, offset, offset + run);
		if (found < offset + run)
			return addr + (found - offset);
	}
	return end;
}

static void bad_retire(struct ctu_fs *fs, uint64_t addr)
{
	const uint8_t *memory = ctk_resolve(&fs->ctk, addr, &(uint64_t){1});

	if (memory)
		fs->backend->retire(fs, align_down(memory - fs->ctk.image, CTK_PAGE));
}

/*
 * Within one page. The guard cannot tell which side of a copy has failed, so the other side is the
 * stack, and a caller's buffer that raises SIGBUS does so outside of it.
 */
static bool bad_get(struct ctu_fs *fs, uint64_t addr, uint8_t page[CTK_PAGE], uint64_t len)
{
	const void *memory = fs->backend->resolve(fs, addr, &(uint64_t){1});

	if (!memory) {
		memset(page, 0, len);
		return true;
	}
	if (!space_is_bad(fs, addr, addr + len) && pm_try_read(page, memory, len))
		return true;
	bad_retire(fs, addr);
	return false;
}

uint64_t bad_read(struct ctu_fs *fs, uint64_t addr, void *buf, uint64_t len)
{
	uint8_t page[CTK_PAGE];

	for (uint64_t done = 0, part; done < len; done += part) {
		part = bad_step(addr + done, len - done);
		if (!bad_get(fs, addr + done, page, part))
			return done;
		memcpy((char *)buf + done, page, part);
	}
	return len;
}

void bad_write(struct ctu_fs *fs, uint64_t addr, const void *buf, uint64_t len)
{
	uint8_t page[CTK_PAGE] = {0};

	for (uint64_t done = 0, part; done < len; done += part) {
		void *memory = fs->backend->resolve(fs, addr + done, &(uint64_t){1});

		part = bad_step(addr + done, len - done);
		if (buf)
			memcpy(page, (const char *)buf + done, part);
		if (memory && !pm_try_copy(memory, page, part))
			bad_retire(fs, addr + done);
	}
}

void bad_copy(struct ctu_fs *fs, uint64_t to, uint64_t from, uint64_t len)
{
	uint8_t page[CTK_PAGE];

	for (uint64_t done = 0, part; done < len; done += part) {
		part = bad_step(from + done, len - done);
		if (bad_get(fs, from + done, page, part))
			bad_write(fs, to + done, page, part);
	}
}

void bad_flush(const uint8_t *memory, uint64_t len)
{
	for (uint64_t done = 0, part; done < len; done += part) {
		part = bad_step((uintptr_t)memory + done, len - done);
		(void)pm_try_flush(memory + done, part);
	}
}
