// SPDX-License-Identifier: MIT
/* Touching a mapping: mending the faults of loads and stores, and copies that raise none. */
#include <signal.h>

#include "libctu/files/file.h"
#include "libctu/sharing/client.h"
#include "mapping_list.h"

/* A fault that comes this often with nothing unmapped in between is the kernel's last word. */
#define MOST_REPEATS 100U
/* To map as many again takes about as long as a few faults. */
#define FEW_PIECES 128U

/* ---- Catching up with the file ---- */

/* For a program that may not expect faults: its own call has made them needed, and it is here. */
static void view_follow_holes(struct ctu_fs *fs, struct view *view)
{
	struct call call;
	struct node node;

	if (view->solid >= view_resource(fs, view)->mapping.mapped_end ||
	    view->loose_pieces > FEW_PIECES)
		return;
	node = view_lock(&call, fs, view);
	view_count(views_of(fs), view, view->solid_pieces, 0);
	view_fill(&call, &node, view);
	call_unlock(&call);
}

static void view_follow_cut(struct ctu_fs *fs, struct view *view)
{
	struct resource *resource = view_resource(fs, view);
	struct call call;
	struct node node = view_lock(&call, fs, view);
	uint64_t end = view_ceiling(view, align_up(node.inode->size, CTK_PAGE));

	if (resource->mapping.mapped_end > end &&
	    !view_hide(fs, view, max64(end, view->start), view->end)) {
		resource->mapping.mapped_end = end > view->start ? end : 0;
		file_trim(&call, &node);
	}
	call_unlock(&call);
}

void ctu_mappings_refresh(struct ctu_fs *fs)
{
	uint32_t *behind = &fs->clients[fs->client].behind;
	struct views *views = fs->image ? views_of(fs) : NULL;

	if (!views || !shared_load32(behind))
		return;
	fs_lock(fs, &fs->mappings_lock);
	shared_store32(behind, false);
	for (size_t i = 0; i < views->count; i++)
		(views->forwarded ? view_follow_cut : view_follow_holes)(fs, &views->all[i]);
	fs_unlock(fs, &fs->mappings_lock);
}

/* ---- Faults ---- */

/* -EACCES is what Linux raises SIGSEGV for. After any other error, the page raises SIGBUS. */
static int view_mend(struct call *call, const struct node *node, struct view *view, uint64_t offset,
		     bool store)
{
	bool opens = store && !view->open;
	int err;

	if (!(view->prot & (store ? PROT_WRITE : ACCESS_BITS)))
		return -EACCES;
	if (offset >= max64(view->solid, align_up(node->inode->size, CTK_PAGE)))
		err = -EFAULT;
	else
		err = opens ? view_open(call, node, view) : 0;
	if (!err && offset < view->solid)
		return opens ? 0 : -EEXIST;
	if (!err)
		err = view_show(call, node, view, offset, store);
	if (err && offset >= view->solid &&
	    offset < view_resource(call->fs, view)->mapping.mapped_end)
		view_hide(call->fs, view, offset, offset + CTK_PAGE);
	return err;
}

static int mapping_mend(struct ctu_fs *fs, struct view *view, const void *addr, bool store)
{
	int err;

	do {
		struct call call;
		struct node node = view_lock(&call, fs, view);

		err = view_mend(&call, &node, view, align_down(view_offset(view, addr), CTK_PAGE),
				store);
		call_unlock(&call);
	} while (clients_made_room(fs, err));
	return err;
}

int ctu_mapping_fault(struct ctu_fs *fs, const void *addr)
{
	struct view *view;
	int err;

	if (!fs->image)
		return -EFAULT;
	fs_lock(fs, &fs->mappings_lock);
	view = mappings_find(fs, addr, 1);
	err = view ? mapping_mend(fs, view, addr, false) : -EFAULT;
	fs_unlock(fs, &fs->mappings_lock);
	return err;
}

/* Another thread may have mended a fault first. But a full device or bad disk repeats it. */
static bool fault_repeats(const void *addr, uint64_t changes)
{
	static _Thread_local struct {
		const void *addr;
		uint64_t changes;
		unsigned int count;
	} last __attribute__((tls_model("initial-exec")));

	last.count =
		addr == last.addr && changes == last.changes ? (last.count + 1) % MOST_REPEATS : 0;
	last.addr = addr;
	last.changes = changes;
	return last.count == MOST_REPEATS - 1;
}

int ctu_mapping_signal(struct ctu_fs *fs, int number, const void *addr, int store)
{
	bool again = false;
	struct view *view;

	if (!fs->image)
		return 0;
	fs_lock(fs, &fs->mappings_lock);
	view = mappings_find(fs, addr, 1);
	/* A load raises SIGSEGV for the protection alone, but a jump does so on any loose page. */
	if (view && (number == SIGBUS || store || (view->prot & PROT_EXEC))) {
		int err = mapping_mend(fs, view, addr, store);

		again = !err || err == -EEXIST || (number == SIGSEGV && store && err != -EACCES);
		again = again &&
			!fault_repeats(addr, err && err != -EEXIST ? 0 : views_of(fs)->changes);
	}
	fs_unlock(fs, &fs->mappings_lock);
	return again;
}

/* ---- Copies ---- */

static bool mappings_are_solid(const struct ctu_fs *fs, const void *addr, size_t len, bool store)
{
	for (struct part part = {.address = (char *)addr};
	     mappings_next_part(fs, &part, (const char *)addr + len);) {
		const struct view *view = part.view;

		if (view && ((store && !view->open) ||
			     view_offset(view, part.address) + part.len > view->solid))
			return false;
	}
	return true;
}

/* The module raises SIGBUS for a store to a hole of a full device. */
bool mappings_lock_if_solid(struct ctu_fs *fs, const void *addr, size_t len, bool store)
{
	fs_lock(fs, &fs->mappings_lock);
	if (!(fs->window && store) && mappings_are_solid(fs, addr, len, store))
		return true;
	fs_unlock(fs, &fs->mappings_lock);
	return false;
}

/* A device cannot be given the module's pages, so the kernel gets none of them. */
int ctu_mapping_is_ready(struct ctu_fs *fs, const void *addr, size_t len, int store)
{
	bool ready;

	if (!fs->image)
		return 1;
	fs_lock(fs, &fs->mappings_lock);
	ready = fs->window ? !mappings_find(fs, addr, len)
			   : mappings_are_solid(fs, addr, len, store);
	fs_unlock(fs, &fs->mappings_lock);
	return ready;
}

/* Copies @part to the plain memory @other, or for a @store from it, by way of the file. */
static int part_copy(struct call *call, const struct node *node, const struct part *part,
		     char *other, bool store)
{
	struct view *view = part->view;
	uint64_t start = view_offset(view, part->address), end = start + part->len;
	bool done;
	int err;

	if (!(view->prot & (store ? PROT_WRITE : PROT_READ | PROT_WRITE)) ||
	    end > max64(view->solid, align_up(node->inode->size, CTK_PAGE)))
		return -EFAULT;
	if (!other)
		return 0;
	err = store && !view->open ? view_open(call, node, view) : 0;
	if (!err &&
	    end > (view_has_copies(view) ? view->solid
					 : view_resource(call->fs, view)->mapping.mapped_end))
		err = view_fill(call, node, view);
	if (!err && store && view->shared)
		err = file_back(call, node, start, end);
	if (err)
		return -EFAULT;

	if (view_has_copies(view)) {
		done = pm_try_read(store ? part->address : other, store ? other : part->address,
				   part->len);
	} else if (store) {
		space_write(call->fs, node_address(node) + start, other, part->len);
		pm_drain(); /* No streamed byte may land after a store through the mapping. */
		done = !space_is_bad(call->fs, node_address(node) + start,
				     node_address(node) + end);
	} else {
		done = space_read(call->fs, node_address(node) + start, other, part->len);
	}
	return done ? 0 : -EFAULT;
}

int mapping_copy(struct ctu_fs *fs, char *addr, char *other, size_t len, bool store)
{
	struct part part = {.address = addr, .len = fs->image ? 0 : len};
	int err = 0;

	for (size_t done = 0; done < len && !err; done += part.len) {
		if (fs->image) {
			fs_lock(fs, &fs->mappings_lock);
			mappings_next_part(fs, &part, addr + len);
			if (part.view) {
				struct call call;
				struct node node = view_lock(&call, fs, part.view);

				err = part_copy(&call, &node, &part, other ? other + done : NULL,
						store);
				call_unlock(&call);
			}
			fs_unlock(fs, &fs->mappings_lock);
		}
		if (!part.view && other)
			memcpy(store ? part.address : other + done,
			       store ? other + done : part.address, part.len);
	}
	return err;
}

int ctu_mapping_get(struct ctu_fs *fs, void *to, const void *from, size_t len)
{
	return mapping_copy(fs, (char *)from, to, len, false);
}

int ctu_mapping_put(struct ctu_fs *fs, void *to, const void *from, size_t len)
{
	return mapping_copy(fs, to, (char *)from, len, true);
}
