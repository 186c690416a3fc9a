// SPDX-License-Identifier: MIT
/*
 * The back end of a read-only mount, whose page table salvage.c has made. The calls refuse
 * any change before they get this far, so it has no pswap.
 */
#include "media.h"

static int frozen_attach(struct ctu_fs *fs, void *state, bool first)
{
	(void)fs;
	(void)state;
	(void)first;
	return 0;
}

static void *frozen_resolve(const struct ctu_fs *fs, uint64_t addr, uint64_t *len)
{
	return ctk_resolve(&fs->ctk, addr, len);
}

static int frozen_back(struct ctu_fs *fs, uint64_t addr, uint64_t pages, unsigned int flags)
{
	(void)fs;
	(void)addr;
	(void)pages;
	(void)flags;
	return -EROFS;
}

/* The repairs after a death release staged pages, of which there are none. */
static int frozen_release(struct ctu_fs *fs, uint64_t addr, uint64_t pages)
{
	(void)fs;
	(void)addr;
	(void)pages;
	return 0;
}

static uint64_t frozen_free_pages(struct ctu_fs *fs)
{
	(void)fs;
	return 0;
}

static void frozen_retire(struct ctu_fs *fs, uint64_t page)
{
	(void)fs;
	(void)page;
}

static void frozen_settle(struct ctu_fs *fs)
{
	(void)fs;
}

static int frozen_check(struct ctu_fs *fs, const char **why)
{
	(void)fs;
	*why = "metadata lies in a bad page, so the image is mounted read-only";
	return -EUCLEAN;
}

void frozen_take_over(struct ctu_fs *fs)
{
	static const struct backend frozen = {
		.attach = frozen_attach,
		.resolve = frozen_resolve,
		.back = frozen_back,
		.release = frozen_release,
		.free_pages = frozen_free_pages,
		.retire = frozen_retire,
		.settle = frozen_settle,
		.check = frozen_check,
	};

	fs->backend = &frozen;
	fs->read_only = true;
}
