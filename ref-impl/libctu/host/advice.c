// SPDX-License-Identifier: MIT
/* msync and madvise. The kernel would apply them to the image, or to what stands in for a page. */
#include "libctu/calls/io.h"
#include "libctu/sharing/stores.h"
#include "mapping_list.h"

/* ---- msync ---- */

static int part_sync(struct ctu_fs *fs, const struct part *part)
{
	uint64_t start = view_offset(part->view, part->address);
	struct call call;
	struct node node = view_lock(&call, fs, part->view);
	int err =
		stores_sync(&call, &node, view_resource(fs, part->view), start, start + part->len);

	call_unlock(&call);
	return err;
}

int ctu_msync(struct ctu_fs *fs, void *addr, size_t len, int flags)
{
	struct part part = {.address = addr};
	bool any = false;
	int err;

	if (len > INT64_MAX || !ctu_is_mapped(fs, addr, len))
		return msync(addr, len, flags) ? -errno : 0;
	/* This checks the address and the flags. */
	err = msync(addr, 0, flags) ? -errno : 0;
	fs_lock(fs, &fs->mappings_lock);
	while (!err && mappings_next_part(fs, &part, (char *)addr + align_up(len, CTK_PAGE))) {
		if (!part.view)
			err = msync(part.address, part.len, flags) ? -errno : 0;
		else if (part.view->shared)
			err = part_sync(fs, &part);
		any = any || (part.view && part.view->shared);
	}
	fs_unlock(fs, &fs->mappings_lock);
	return !err && any && (flags & MS_SYNC) ? fs_sync(fs) : err;
}

void ctu_mappings_exit(struct ctu_fs *fs)
{
	if (!fs->image)
		return;
	fs_lock(fs, &fs->mappings_lock);
	for (size_t i = 0; i < views_of(fs)->count; i++) {
		const struct view *view = &views_of(fs)->all[i];
		struct call call;
		struct node node;

		if (!view->shared || !view->open)
			continue;
		node = view_lock(&call, fs, view);
		stores_end(&call, &node, view_resource(fs, view));
		call_unlock(&call);
	}
	fs_unlock(fs, &fs->mappings_lock);
}

/* ---- madvise ---- */

static int view_populate(struct call *call, const struct node *node, struct view *view, bool store)
{
	int err;

	if (!(view->prot & (store ? PROT_WRITE : PROT_READ)))
		return -EINVAL;
	if (view->end > align_up(node->inode->size, CTK_PAGE))
		return -EFAULT;
	err = store && !view->open ? view_open(call, node, view) : 0;
	if (!err && store && view->shared && file_back(call, node, view->start, view->end))
		return -EFAULT;
	return err ? err : view_fill(call, node, view);
}

/* The advice that is a view's own business. Returns 1 for that which the kernel may have. */
static int view_advise(struct call *call, const struct node *node, struct view *view, int advice)
{
	switch (advice) {
	case MADV_DONTNEED:
	case ADVICE_DONTNEED_LOCKED:
		if (view_has_copies(view)) { /* It shows the file again. */
			int err = view_hide(call->fs, view, view->start, view->end);

			return err ? err : view_fill(call, node, view);
		}
		/* The module takes none. */
		madvise(view->address, view->end - view->start, advice);
		return 0;
	case MADV_REMOVE:
		if (!view->shared || !view_may_write(call->fs, view))
			return -EACCES;
		return file_punch(call, node, view->start, view->end);
	case ADVICE_POPULATE_READ:
	case ADVICE_POPULATE_WRITE:
		return view_populate(call, node, view, advice == ADVICE_POPULATE_WRITE);
	case MADV_DONTFORK:
	case MADV_DOFORK:
		if (!call->fs->image->heritable)
			return 0;
		if (view_extent(view, view->end) != view->end - view->start)
			return -EINVAL; /* The kernel would, for a part of a span. */
		view->unforked = advice == MADV_DONTFORK;
		return 1;
	case MADV_FREE:
	case MADV_WIPEONFORK:
		return -EINVAL;
	case MADV_NORMAL:
	case MADV_RANDOM:
	case MADV_SEQUENTIAL:
	case MADV_WILLNEED:
	case MADV_HUGEPAGE:
	case MADV_NOHUGEPAGE:
	case MADV_DODUMP:
		return 0;
	default:
		return 1;
	}
}

static int part_advise(struct ctu_fs *fs, const struct part *part, int advice)
{
	int result = 1;

	if (part->view) {
		struct call call;
		struct node node = view_lock(&call, fs, part->view);

		result = view_advise(&call, &node, part->view, advice);
		call_unlock(&call);
	}
	if (result <= 0)
		return result;
	return madvise(part->address, part->len, advice) ? -errno : 0;
}

int ctu_madvise(struct ctu_fs *fs, void *addr, size_t len, int advice)
{
	struct part part = {.address = addr};
	int err;

	if (len > INT64_MAX || (uintptr_t)addr % CTK_PAGE || !ctu_is_mapped(fs, addr, len))
		return madvise(addr, len, advice) ? -errno : 0;
	len = align_up(len, CTK_PAGE);
	fs_lock(fs, &fs->mappings_lock);
	err = mappings_split(fs, addr, len);
	while (!err && mappings_next_part(fs, &part, (char *)addr + len))
		err = part_advise(fs, &part, advice);
	mappings_join(fs, addr, len);
	fs_unlock(fs, &fs->mappings_lock);
	return err;
}
