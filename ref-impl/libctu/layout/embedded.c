// SPDX-License-Identifier: MIT
/* The embedded back end: ctk behind one lock, and the PPT walked in software. */
#include "fs.h"

static void embedded_lock(struct ctu_fs *fs)
{
	if (fs_lock(fs, &fs->shared->backend.lock) != -EOWNERDEAD)
		return;
	/* To ctk, a death inside a call is a crash: it redoes its log and rebuilds its state. */
	ctk_write_back(&fs->ctk);
	if (ctk_recover(&fs->ctk))
		fs_mark_damaged(fs);
}

static void *embedded_resolve(const struct ctu_fs *fs, uint64_t addr, uint64_t *len)
{
	/*
	 * ctk's condition for going without the lock holds: a table that two partitions share also
	 * maps the header page of the partition around them.
	 */
	return ctk_resolve(&fs->ctk, addr, len);
}

static int embedded_back(struct ctu_fs *fs, uint64_t addr, uint64_t pages, unsigned int flags)
{
	int err;

	embedded_lock(fs);
	err = ctk_back(&fs->ctk, addr, pages, flags);
	fs_unlock(fs, &fs->shared->backend.lock);
	return err;
}

static int embedded_release(struct ctu_fs *fs, uint64_t addr, uint64_t pages)
{
	int err;

	embedded_lock(fs);
	err = ctk_release(&fs->ctk, addr, pages);
	fs_unlock(fs, &fs->shared->backend.lock);
	return err;
}

static int embedded_pswap(struct ctu_fs *fs, const struct ctk_swap *swaps, unsigned int count,
			  uint64_t flag, unsigned int flags)
{
	int64_t pairs;

	embedded_lock(fs);
	pairs = ctk_pswapv(&fs->ctk, swaps, count, flag, flags);
	fs_unlock(fs, &fs->shared->backend.lock);
	return pairs < 0 ? (int)pairs : 0;
}

static uint64_t embedded_free_pages(struct ctu_fs *fs)
{
	uint64_t pages;

	embedded_lock(fs);
	pages = ctk_free_pages(&fs->ctk);
	fs_unlock(fs, &fs->shared->backend.lock);
	return pages;
}

static void embedded_retire(struct ctu_fs *fs, uint64_t page)
{
	embedded_lock(fs);
	ctk_retire(&fs->ctk, page);
	fs_unlock(fs, &fs->shared->backend.lock);
}

static void embedded_settle(struct ctu_fs *fs)
{
	embedded_lock(fs);
	fs_unlock(fs, &fs->shared->backend.lock);
}

static int embedded_check(struct ctu_fs *fs, const char **why)
{
	void *scratch = fs_alloc(fs, ctk_state_size(&fs->ctk));
	int err;

	if (!scratch)
		return -ENOMEM;
	embedded_lock(fs);
	err = ctk_check(&fs->ctk, scratch);
	*why = fs->ctk.why;
	fs_unlock(fs, &fs->shared->backend.lock);
	fs_free(fs, scratch);
	return err;
}

static int embedded_attach(struct ctu_fs *fs, void *state, bool first)
{
	int err;

	fs->ctk.state = state;
	if (first && fs->medium == MEDIUM_DAX)
		ctk_write_back(&fs->ctk);
	err = first ? ctk_recover(&fs->ctk) : 0;
	return err ? fs_refuse(fs, err, fs->ctk.why) : 0;
}

static const struct backend embedded = {
	.attach = embedded_attach,
	.resolve = embedded_resolve,
	.back = embedded_back,
	.release = embedded_release,
	.pswap = embedded_pswap,
	.free_pages = embedded_free_pages,
	.retire = embedded_retire,
	.settle = embedded_settle,
	.check = embedded_check,
};

int embedded_open(struct ctu_fs *fs, void *image, uint64_t size, size_t *state_size)
{
	int err = ctk_open(&fs->ctk, image, size);

	if (err)
		return fs_refuse(fs, err, fs->ctk.why);
	fs->backend = &embedded;
	fs->pages = fs->ctk.pages;
	fs->top_level = fs->ctk.top_level;
	*state_size = ctk_state_size(&fs->ctk);
	return 0;
}
