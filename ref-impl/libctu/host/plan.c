// SPDX-License-Identifier: MIT
#include <sys/mman.h>
#include <unistd.h>

#include "../file.h"
#include "../pin.h"
#include "plan.h"

#define PAST_ANY_IMAGE ((off_t)1 << 50)

static int plan_map_part(const struct plan *plan, uint64_t from, uint64_t len, int flags, int fd,
			 off_t offset)
{
	void *at = plan->address + (from - plan->start);

	return mmap(at, len, plan->prot, flags | MAP_FIXED, fd, offset) == MAP_FAILED ? -errno : 0;
}

/* The embedded back end: a part of the image file for each physical run. */
static int plan_map_runs(const struct ctu_fs *fs, const struct node *node, const struct plan *plan,
			 uint64_t pinned, bool writable)
{
	const struct image *image = fs->file;
	int sharing = image->medium == MEDIUM_DAX ? MAP_SHARED_VALIDATE | MAP_SYNC : MAP_SHARED;
	/* With this the kernel refuses an mprotect that the open file does not allow. */
	int read_only = plan->shared && !writable ? image_reopen(image, O_RDONLY) : -1;
	int err = 0;

	for (uint64_t at = plan->start, run; at < pinned && !err; at += run) {
		const uint8_t *memory;

		run = pinned - at;
		memory = fs->backend->resolve(fs, node_address(node) + at, &run);
		err = !memory ? -EUCLEAN
			      : plan_map_part(plan, at, run, plan->shared ? sharing : MAP_PRIVATE,
					      read_only < 0 ? image->fd : read_only,
					      memory - fs->ctk.image);
	}
	if (read_only >= 0)
		close(read_only);
	return err;
}

/* POSIX lets a private mapping miss later writes, so a copy will do where nothing else does. */
static int plan_copy(const struct ctu_fs *fs, const struct node *node, const struct plan *plan)
{
	uint64_t end = min64(plan->end, node->inode->size);
	uint64_t len = end > plan->start ? end - plan->start : 0;

	if (!len)
		return 0;
	if (mmap(plan->address, len, PROT_READ | PROT_WRITE,
		 MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == MAP_FAILED)
		return -errno;
	space_read(fs, node_address(node) + plan->start, plan->address, len);
	return mprotect(plan->address, len, plan->prot) ? -errno : 0;
}

bool plan_may_write(const struct ctu_fs *fs, uint32_t hold)
{
	return (item_at(fs, item_at(fs, hold)->file)->open.flags & O_ACCMODE) == O_RDWR;
}

static int plan_map_pinned(const struct ctu_fs *fs, const struct node *node, uint32_t other,
			   const struct plan *plan, uint64_t pinned)
{
	const struct image *image = fs->file;

	if (!fs->window)
		return plan_map_runs(fs, node, plan, pinned, plan_may_write(fs, other));
	return plan_map_part(plan, plan->start, pinned - plan->start, MAP_SHARED, image->module_fd,
			     kmod_following_offset(image, node_address(node) + plan->start));
}

/* A child that does not inherit the mount would have the pages without the hold. */
static void plan_keep_from_children(const struct ctu_fs *fs, const struct plan *plan)
{
	if (!((const struct image *)fs->file)->heritable)
		madvise(plan->address, plan->end - plan->start, MADV_DONTFORK);
}

static int plan_map(struct call *call, const struct node *node, uint32_t other, struct plan *plan)
{
	struct ctu_fs *fs = call->fs;
	uint32_t hold = item_take(fs, fs->holder);
	uint64_t pinned = 0;
	struct item *item;
	int err;

	if (!hold)
		return -ENOMEM;
	err = pin_range(call, node, plan->start, plan->end, plan->shared, &pinned);
	if (!err && pinned)
		err = plan_map_pinned(fs, node, other, plan, pinned);
	if (!err && plan->shared && (plan->prot & PROT_WRITE))
		err = file_stamp(call, node);
	if (err) {
		item_free(fs, hold);
		return err;
	}

	item = item_at(fs, hold);
	item->mapping.address = (uintptr_t)plan->address;
	item->mapping.start = plan->start;
	item->mapping.end = plan->end;
	item->mapping.pinned = pinned;
	item->mapping.prot = plan->prot;
	item->mapping.shared = plan->shared;
	item->mapping.written = plan->prot & PROT_WRITE;
	hold_share(fs, hold, ITEM_MAPPING, other);
	plan->hold = hold;
	plan_keep_from_children(fs, plan);
	return 0;
}

int plan_extend(struct call *call, const struct node *node, uint32_t hold)
{
	struct item *item = item_at(call->fs, hold);
	uint64_t start = max64(item->mapping.pinned, item->mapping.start);
	const struct plan plan = {.address = mapping_address(item) + (start - item->mapping.start),
				  .start = start,
				  .end = item->mapping.end,
				  .prot = item->mapping.prot,
				  .shared = item->mapping.shared};
	uint64_t pinned = 0;
	int err = pin_range(call, node, plan.start, plan.end, plan.shared, &pinned);

	if (err || !pinned) {
		file_trim(call, node);
		return err;
	}
	/* First, since a failure may leave some of the pages mapped. */
	item->mapping.pinned = pinned;
	err = plan_map_pinned(call->fs, node, hold, &plan, pinned);
	plan_keep_from_children(call->fs, &plan);
	return err;
}

int plan_reserve(const struct ctu_fs *fs, struct plan *plan)
{
	const struct image *image = fs->file;
	void *area = mmap(plan->address, plan->end - plan->start, plan->prot & ~PROT_EXEC,
			  MAP_PRIVATE | MAP_NORESERVE | plan->flags, image->fd, PAST_ANY_IMAGE);

	if (area == MAP_FAILED)
		return -errno;
	plan->address = area;
	return 0;
}

int plan_fill(struct call *call, const struct node *node, uint32_t other, struct plan *plan)
{
	struct ctu_fs *fs = call->fs;
	/* The module's pages cannot be copied on write. */
	int err = !plan->shared && fs->window ? -ENODEV : plan_map(call, node, other, plan);

	if (!err)
		return 0;
	if (!plan->shared)
		err = plan_copy(fs, node, plan);
	if (err)
		munmap(plan->address, plan->end - plan->start);
	file_trim(call, node);
	return err;
}
