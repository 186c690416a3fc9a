// SPDX-License-Identifier: MIT
#include "space.h"

__attribute__((noinline)) static bool space_read_runs(const struct ctu_fs *fs, uint64_t addr,
						      void *buf, uint64_t len)
{
	if (space_is_bad(fs, addr, addr + len))
		return false;
	for (uint64_t done = 0, run; done < len; done += run) {
		const void *memory;

		run = len - done;
		memory = fs->backend->resolve(fs, addr + done, &run);
		if (!memory)
			memset((char *)buf + done, 0, run);
		else if (!pm_try_read((char *)buf + done, memory, run))
			return false;
	}
	return true;
}

bool space_read(const struct ctu_fs *fs, uint64_t addr, void *buf, uint64_t len)
{
	return fs->window ? pm_try_read(buf, fs_window_at(fs, addr), len)
			  : space_read_runs(fs, addr, buf, len);
}

void space_write(struct ctu_fs *fs, uint64_t addr, const void *buf, uint64_t len)
{
	if (fs->window) {
		if (!pm_try_copy(fs_window_at(fs, addr), buf, len))
			bad_write(fs, addr, buf, len);
		return;
	}
	for (uint64_t done = 0, run; done < len; done += run) {
		void *memory;

		run = len - done;
		memory = fs->backend->resolve(fs, addr + done, &run);
		if (!memory)
			fs_mark_damaged(fs);
		else if (!pm_try_copy(memory, (const char *)buf + done, run))
			bad_write(fs, addr + done, (const char *)buf + done, run);
	}
}

void space_copy(struct ctu_fs *fs, uint64_t to, uint64_t from, uint64_t len)
{
	for (uint64_t done = 0, run; done < len; done += run) {
		const void *memory;
		void *target;

		run = len - done;
		memory = fs->backend->resolve(fs, from + done, &run);
		target = memory ? fs->backend->resolve(fs, to + done, &run) : NULL;
		if (!memory)
			space_zero(fs, to + done, run);
		else if (!target)
			fs_mark_damaged(fs);
		else if (!pm_try_copy(target, memory, run))
			bad_copy(fs, to + done, from + done, run);
	}
}

void space_zero(struct ctu_fs *fs, uint64_t addr, uint64_t len)
{
	for (uint64_t done = 0, run; done < len; done += run) {
		void *memory;

		run = len - done;
		memory = fs->backend->resolve(fs, addr + done, &run);
		if (memory && !pm_try_zero(memory, run))
			bad_write(fs, addr + done, NULL, run);
	}
}

void space_flush(const struct ctu_fs *fs, uint64_t addr, uint64_t end)
{
	for (uint64_t run; addr < end; addr += run) {
		const void *memory;

		run = end - addr;
		memory = fs->backend->resolve(fs, addr, &run);
		if (memory && !pm_try_flush(memory, run))
			bad_flush(memory, run);
	}
}

uint64_t space_seek(const struct ctu_fs *fs, uint64_t addr, uint64_t end, bool backed)
{
	while (addr < end) {
		uint64_t run = end - addr;

		if ((fs->backend->resolve(fs, addr, &run) != NULL) == backed)
			return addr;
		addr += run;
	}
	return end;
}

int space_back(struct ctu_fs *fs, uint64_t addr, uint64_t end, unsigned int flags)
{
	/* Most writes find their pages in place, and need not wait for ctk. */
	addr = space_seek(fs, addr, end, false);
	if (addr == end)
		return 0;

	addr = align_down(addr, CTK_PAGE);
	return fs->backend->back(fs, addr, (align_up(end, CTK_PAGE) - addr) / CTK_PAGE,
				 flags | fs->page_flags);
}

int space_release(struct ctu_fs *fs, uint64_t addr, uint64_t end)
{
	ctk_assert((addr | end) % CTK_PAGE == 0);
	return addr < end ? fs->backend->release(fs, addr, (end - addr) / CTK_PAGE) : 0;
}

uint64_t space_backed_pages(const struct ctu_fs *fs, uint64_t addr, uint64_t end)
{
	return addr < end ? ctk_backed_pages(&fs->ctk, addr, (end - addr) / CTK_PAGE) : 0;
}
