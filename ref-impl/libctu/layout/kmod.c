// SPDX-License-Identifier: MIT
/*
 * The kmod back end: ctk runs in the kernel, and the MMU translates. A file's bytes are copied at
 * the window's base plus their address. The data partition takes a quarter of a process's
 * addresses, so the part of the metadata partition that is in use gets a small window of its own.
 *
 * A store to a hole on a full device would raise SIGBUS, and directories must tell holes from
 * buckets. So resolve still asks the PPT, through a read-only mapping, whether a page is there.
 */
#include "kmod.h"
#include "fs.h"

static int kmod_ioctl(const struct ctu_fs *fs, unsigned long command, void *argument)
{
	int err = fs->module->ioctl(fs, command, argument);

	/* The module has stopped in mid-call, so the next recovery may yet finish that call. */
	if (err == -EIO)
		shared_store(&fs->shared->damaged, 1);
	return err;
}

/* The module recovered ctk when the device was attached, and keeps its own state. */
static int kmod_attach(struct ctu_fs *fs, void *state, bool first)
{
	(void)fs;
	(void)state;
	(void)first;
	return 0;
}

static void *kmod_resolve(const struct ctu_fs *fs, uint64_t addr, uint64_t *len)
{
	return ctk_resolve(&fs->ctk, addr, len) ? fs_window_at(fs, addr) : NULL;
}

static int kmod_back(struct ctu_fs *fs, uint64_t addr, uint64_t pages, unsigned int flags)
{
	struct ctk_ioc_range range = {.addr = addr,
				      .pages = pages,
				      .flags = flags,
				      .mapped_at = (uintptr_t)fs_window_at(fs, addr)};

	return kmod_ioctl(fs, CTK_IOC_BACK, &range);
}

static int kmod_release(struct ctu_fs *fs, uint64_t addr, uint64_t pages)
{
	struct ctk_ioc_range range = {.addr = addr, .pages = pages};

	return kmod_ioctl(fs, CTK_IOC_RELEASE, &range);
}

static int kmod_pswap(struct ctu_fs *fs, const struct ctk_swap *swaps, unsigned int count,
		      uint64_t flag, unsigned int flags)
{
	struct ctk_ioc_pswap_two two = {.first = {.a = swaps->a,
						  .b = swaps->b,
						  .pages = swaps->pages,
						  .flag = flag,
						  .flags = flags}};

	if (count == 1)
		return kmod_ioctl(fs, CTK_IOC_PSWAP, &two.first);
	two.a = swaps[1].a;
	two.b = swaps[1].b;
	two.pages = swaps[1].pages;
	return kmod_ioctl(fs, CTK_IOC_PSWAP_TWO, &two);
}

static uint64_t kmod_free_pages(struct ctu_fs *fs)
{
	struct ctk_ioc_info info = {0};

	kmod_ioctl(fs, CTK_IOC_INFO, &info);
	return info.free_pages;
}

/* The mounts keep a list too, so that they can look without a call. */
static void kmod_retire(struct ctu_fs *fs, uint64_t page)
{
	fs_lock(fs, &fs->shared->backend.lock);
	if (!ctk_is_bad(&fs->ctk, page))
		kmod_ioctl(fs, CTK_IOC_RETIRE, &page);
	ctk_retire(&fs->ctk, page);
	fs_unlock(fs, &fs->shared->backend.lock);
}

/* A process does not die inside an ioctl. */
static void kmod_settle(struct ctu_fs *fs)
{
	(void)fs;
}

static int kmod_check(struct ctu_fs *fs, const char **why)
{
	*why = fs->module->why.text;
	return kmod_ioctl(fs, CTK_IOC_CHECK, &fs->module->why);
}

static const struct backend kmod = {
	.attach = kmod_attach,
	.resolve = kmod_resolve,
	.back = kmod_back,
	.release = kmod_release,
	.pswap = kmod_pswap,
	.free_pages = kmod_free_pages,
	.retire = kmod_retire,
	.settle = kmod_settle,
	.check = kmod_check,
};

void kmod_take_over(struct ctu_fs *fs, struct kmod_link *module)
{
	fs->module = module;
	fs->backend = &kmod;
	fs->window = module->window;
	fs->metadata_window = module->metadata_window;
}
