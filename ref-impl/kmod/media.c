// SPDX-License-Identifier: MIT OR GPL-2.0-only
/*
 * Bad pages of a device. The module learns of one from the list of a PM block device, from the
 * kernel's handling of a memory failure, from a machine check, from an ioctl, or because an access
 * of its own has failed. It then has ctk retire the page, and takes all of the device out of every
 * process: faults bring back what is good, and raise SIGBUS for the rest.
 *
 * An access that fails *stops* the device, so that no store of the running call follows it. If it
 * was a store to a page that was free, ctk recovers as after a crash, and the call is made again.
 * Otherwise the PPT cannot be relied on, and it stays as it is until the device is let go.
 */
#include <asm/mce.h>
#include <linux/badblocks.h>
#include <linux/slab.h>

#include "../ctk/internal.h"
#include "module.h"

#define SECTORS_OF_PAGE (CTK_PAGE >> SECTOR_SHIFT)

atomic_t ctk_stopped_devices;
static LIST_HEAD(all_media);
static DEFINE_SPINLOCK(all_media_lock);
/* Keeps a device from being freed while its DAX device tells it of a failure. */
static DEFINE_MUTEX(holder_lock);

static struct ctk_media *media_at(const void *addr)
{
	struct ctk_media *media, *found = NULL;

	spin_lock(&all_media_lock);
	list_for_each_entry(media, &all_media, link) {
		if ((uintptr_t)addr - (uintptr_t)media->memory < media->size)
			found = media;
	}
	spin_unlock(&all_media_lock);
	return found;
}

static void media_set_stopped(struct ctk_media *media, bool stopped)
{
	atomic_add(stopped - media->stopped, &ctk_stopped_devices);
	media->stopped = stopped;
}

bool ctk_media_is_stopped(const void *addr)
{
	const struct ctk_media *media = media_at(addr);

	return media && media->stopped;
}

void ctk_media_fail(const void *addr, bool store)
{
	struct ctk_media *media = media_at(addr);

	if (WARN_ON_ONCE(!media) || media->failed)
		return;
	media->failed = true;
	media->failed_page = align_down((const u8 *)addr - media->memory, CTK_PAGE);
	media->may_go_on = store && !media->stopped;
	media_set_stopped(media, true);
}

/* ---- Retiring ---- */

static bool media_retire_quietly(struct ctk_device *device, u64 page)
{
	if (page < CTK_FIXED_PAGES * CTK_PAGE)
		media_set_stopped(&device->media, true);
	return device->ctk.bad && ctk_retire(&device->ctk, page);
}

/* A private mapping keeps the pages that it has copied. */
static void media_unmap_all(struct ctk_device *device)
{
	unmap_mapping_range(device->inode->i_mapping, 0, 0, 0);
}

void ctk_media_retire(struct ctk_device *device, u64 page)
{
	if (media_retire_quietly(device, page))
		media_unmap_all(device);
}

/* For what the kernel has seen. The device's list outlasts us, and fsck reads it too. */
static void media_learn(struct ctk_device *device, u64 page)
{
	const struct ctk_media *media = &device->media;

	if (ctk_is_bad(&device->ctk, page))
		return;
	pr_warn_ratelimited("ctk: the page at %#llx of device %u:%u is bad\n", page,
			    MAJOR(device->dev), MINOR(device->dev));
	if (media->list)
		badblocks_set(media->list, media->first_sector + (page >> SECTOR_SHIFT),
			      SECTORS_OF_PAGE, true);
	ctk_media_retire(device, page);
}

/* The list tells nobody of a change, so we look whenever the device is locked. */
void ctk_media_read_list(struct ctk_device *device)
{
	struct ctk_media *media = &device->media;
	struct badblocks *list = media->list;
	u64 end = media->first_sector + device->ctk.pages * SECTORS_OF_PAGE;
	bool news = false;

	if (!list || !device->ctk.bad || read_seqbegin(&list->lock) == media->list_version)
		return;
	read_seqlock_excl_irq(&list->lock);
	media->list_version = read_seqbegin(&list->lock);
	for (int i = 0; i < list->count; i++) {
		u64 first = BB_OFFSET(list->page[i]) << list->shift;
		u64 last = min64(first + (BB_LEN(list->page[i]) << list->shift), end);

		for (u64 sector = max64(first, media->first_sector); sector < last; sector++)
			news |= media_retire_quietly(device, (sector - media->first_sector)
								     << SECTOR_SHIFT);
	}
	read_sequnlock_excl_irq(&list->lock);
	if (news)
		media_unmap_all(device);
}

void ctk_media_settle(struct ctk_device *device)
{
	if (device->media.failed)
		media_learn(device, device->media.failed_page);
	device->media.failed = false;
}

bool ctk_media_go_on(struct ctk_device *device)
{
	struct ctk_media *media = &device->media;
	bool may_go_on = media->failed && media->may_go_on &&
			 media->failed_page >= CTK_FIXED_PAGES * CTK_PAGE &&
			 !ctk_is_bad(&device->ctk, media->failed_page);

	ctk_media_settle(device);
	/* A change that was committed must not be made twice. */
	if (!may_go_on || !ctk_log_idle(&device->ctk) || media->failed)
		return false;
	media_set_stopped(media, false);
	if (ctk_recover(&device->ctk))
		media_set_stopped(media, true);
	return !media->stopped;
}

bool ctk_media_refuses(const struct ctk_device *device, u64 offset)
{
	const struct ctk *ctk = &device->ctk;

	if (offset >= ctk->virtual_size)
		return ctk_is_bad(ctk, offset - ctk->virtual_size);
	/* Until a change that was cut short has been redone, an entry may be half of a swap. */
	if (device->media.stopped && !ctk_is_bad(ctk, CTK_LOG_AT) && !ctk_log_idle(ctk))
		return true;
	return ctk_has_bad(ctk) && ctk_is_lost(ctk, offset);
}

/* ---- What the kernel tells us ---- */

static void media_learn_range(struct ctk_device *device, u64 offset, u64 len)
{
	mutex_lock(&device->lock);
	for (u64 page = align_down(offset, CTK_PAGE);
	     device->ctk.bad && page < min64(offset + len, device->media.size); page += CTK_PAGE)
		media_learn(device, page);
	mutex_unlock(&device->lock);
}

/* The kernel will unmap them from itself, and the driver maps only a marked page again. */
static void media_mark_frames(const struct ctk_device *device, u64 offset, u64 len)
{
#ifdef CONFIG_MEMORY_FAILURE
	for (u64 at = offset; at < min64(offset + len, device->media.size); at += CTK_PAGE)
		SetPageHWPoison(pfn_to_page(device->first_frame + at / CTK_PAGE));
#endif
}

/*
 * The process whose load has failed gets no signal from here. It makes the load again, and that
 * fault raises SIGBUS, with the address. A length of U64_MAX says that the device is going.
 */
static int media_on_memory_failure(struct dax_device *dax, u64 offset, u64 len, int flags)
{
	struct ctk_device *device;

	mutex_lock(&holder_lock);
	device = len == U64_MAX ? NULL : dax_holder(dax);
	if (device && device->media.memory) {
		media_mark_frames(device, offset, len);
		media_learn_range(device, offset, len);
	} else {
		device = NULL;
	}
	mutex_unlock(&holder_lock);
	return device ? 0 : -EOPNOTSUPP;
}

static const struct dax_holder_operations holder_operations = {
	.notify_failure = media_on_memory_failure,
};

/* A disk has one holder, so that of a partition would keep XFS off the others. */
struct dax_device *ctk_media_get_dax(struct ctk_device *device, struct block_device *bdev,
				     u64 *start)
{
	bool whole = !bdev_is_partition(bdev);

	device->media.list = bdev->bd_disk->bb;
	device->media.first_sector = get_start_sect(bdev);
	return fs_dax_get_by_bdev(bdev, start, whole ? device : NULL,
				  whole ? &holder_operations : NULL);
}

/* devdax has no holder, and the kernel cannot find our mappings. But it logs each machine check. */
#ifdef CONFIG_X86_MCE
static int media_on_machine_check(struct notifier_block *block, unsigned long event, void *data)
{
	struct ctk_device *device = container_of(block, struct ctk_device, media.machine_checks);
	struct mce *check = data;
	u64 offset = (check->addr & GENMASK_ULL(boot_cpu_data.x86_phys_bits - 1, 0)) -
		     PFN_PHYS(device->first_frame);

	if (!mce_is_correctable(check) && mce_usable_address(check) && offset < device->media.size)
		media_learn_range(device, offset, 1);
	return NOTIFY_DONE;
}
#else
#define media_on_machine_check NULL
#endif

void ctk_media_start(struct ctk_device *device, u64 pages)
{
	struct ctk_media *media = &device->media;

	media->memory = pfn_to_kaddr(device->first_frame);
	media->size = pages * CTK_PAGE;
	media->list_version = 1; /* No list is ever seen at an odd one. */
	spin_lock(&all_media_lock);
	list_add(&media->link, &all_media);
	spin_unlock(&all_media_lock);

	media->machine_checks.notifier_call = media_on_machine_check;
	media->machine_checks.priority = MCE_PRIO_NFIT;
	mce_register_decode_chain(&media->machine_checks);
}

void ctk_media_end(struct ctk_device *device)
{
	struct ctk_media *media = &device->media;

	mutex_lock(&holder_lock);
	if (device->dax)
		fs_put_dax(device->dax, dax_holder(device->dax) == device ? device : NULL);
	mutex_unlock(&holder_lock);
	if (!media->memory)
		return;
	mce_unregister_decode_chain(&media->machine_checks);
	spin_lock(&all_media_lock);
	list_del(&media->link);
	spin_unlock(&all_media_lock);
	media_set_stopped(media, false);
	kvfree(device->ctk.bad);
}
