// SPDX-License-Identifier: MIT
#include "pin.h"
#include "descriptor.h"
#include "file.h"

int pin_check(const struct descriptor *file, bool stores)
{
	if (!file->readable || (stores && !file->writable))
		return -EACCES;
	return S_ISREG(file->node.inode->mode) ? 0 : -ENODEV;
}

int pin_range(struct call *call, const struct node *node, uint64_t start, uint64_t end, bool shared,
	      uint64_t *pinned)
{
	struct ctu_fs *fs = call->fs;
	uint64_t within = align_up(node->inode->size, CTK_PAGE);
	uint64_t ahead = min64(min64(end, within + CTU_MAP_AHEAD), fs_max_file_size(fs));

	/* Pages for growth are a convenience, and must not take the last of the space. */
	if (shared && ahead > max64(within, start) &&
	    (ahead <= hold_pinned(fs, node->ino) ||
	     (ahead - within) / CTK_PAGE < fs->backend->free_pages(fs) / 2) &&
	    !file_expose(call, node, start, ahead)) {
		*pinned = ahead;
		return 0;
	}
	*pinned = start < within ? min64(end, within) : 0;
	return *pinned ? file_expose(call, node, start, *pinned) : 0;
}

static int pin_descriptor(struct call *call, const struct descriptor *file, uint64_t end)
{
	struct ctu_fs *fs = call->fs;
	int err = end ? pin_check(file, false) : -EINVAL;
	uint32_t hold;

	if (err)
		return err;
	hold = item_take(fs, fs->holder);
	if (!hold)
		return -ENOMEM;

	err = pin_range(call, &file->node, 0, end, true, &item_at(fs, hold)->mapping.pinned);
	if (err)
		item_free(fs, hold);
	else
		hold_share(fs, hold, ITEM_MAPPING, file->hold);
	return err;
}

int pin_as_if_mapped(struct ctu_fs *fs, int fd, uint64_t len)
{
	struct call call;
	const struct descriptor *file = descriptor_lock(&call, fs, fd);
	int err = file ? pin_descriptor(&call, file, align_up(len, CTK_PAGE)) : -EBADF;

	call_unlock(&call);
	return err;
}
