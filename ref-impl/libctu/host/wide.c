// SPDX-License-Identifier: MIT
#include "wide.h"
#include "libctu/files/file.h"
#include "pieces.h"

#define SPAN CTK_HUGE_PAGE

int wide_check(const struct ctu_fs *fs, const struct view *wanted, int flags)
{
	uint64_t skew = ((uintptr_t)wanted->address - wanted->start) % SPAN;

	if (fs->image->dax_alignment > SPAN)
		return -ENODEV; /* ctk has no larger page. */
	/* MAP_FIXED would replace whatever lies in the rest of a span. */
	if ((flags & MAP_FIXED) && (wanted->start | wanted->end) % SPAN)
		return -EINVAL;
	return (flags & (MAP_FIXED | MAP_FIXED_NOREPLACE)) && skew ? -EINVAL : 0;
}

/* ---- Gathering ---- */

static bool span_is_gathered(const struct ctu_fs *fs, uint64_t addr)
{
	uint64_t len = SPAN;
	const uint8_t *memory = ctk_resolve(&fs->ctk, addr, &len);

	return memory && len == SPAN && (memory - fs->ctk.image) % SPAN == 0;
}

/* Moves @len bytes at @start to new pages, as a strict write of the same bytes would. */
static int file_restage(struct call *call, const struct node *node, uint64_t start, uint64_t len)
{
	uint64_t from = node_address(node) + start, staged;
	struct tx tx;

	tx_begin(&tx, call);
	staged = tx_stage(&tx, from, from + len);
	/* With no huge page free, ctk has given small ones. */
	if (!tx.err && len == SPAN && !span_is_gathered(call->fs, staged))
		tx_check(&tx, -ENOSPC);
	if (!tx.err)
		space_copy(call->fs, staged, from, min64(len, node->inode->size - start));
	tx_check_range(&tx, from, from + min64(len, node->inode->size - start));
	return tx_commit(&tx);
}

/* Only a span that is gathered can be mapped, so no process has the pages that this moves. */
static int span_gather(struct call *call, const struct node *node, uint64_t start)
{
	int err = file_upgrade(call, node, start + SPAN, 0);

	if (!err && !span_is_gathered(call->fs, node_address(node) + start))
		err = file_restage(call, node, start, SPAN);
	if (err) {
		file_trim(call, node);
		return err;
	}
	if (start + SPAN > node->inode->size) {
		file_zero_gap(call, node, start + SPAN);
		pm_drain(); /* No zero may land after a store through the mapping. */
	}
	return 0;
}

int wide_show(struct call *call, const struct node *node, struct view *view, uint64_t offset)
{
	struct ctu_fs *fs = call->fs;
	uint64_t *mapped_end = &view_resource(fs, view)->mapping.mapped_end;
	uint64_t start = align_down(offset, SPAN);
	int err = span_gather(call, node, start);
	struct run run;

	if (err)
		return err;
	*mapped_end = max64(*mapped_end, start + SPAN);
	run = run_at(fs, node, start, start + SPAN);
	if (views_are_full(views_of(fs)))
		views_evict(fs);
	if (start > view->solid)
		return view_map_loose(fs, view, &run);

	err = view_map_pages(fs, view, &run);
	if (!err) {
		view->solid = min64(run.end, view->end);
		view_count(views_of(fs), view, view->solid_pieces + 1, view->loose_pieces);
	}
	return err;
}

int wide_fill(struct call *call, const struct node *node, struct view *view, uint64_t end)
{
	int err = 0;

	while (!err && view->solid < min64(end, view->end) &&
	       view_may_grow_solid(views_of(call->fs), view)) {
		uint64_t span = node_address(node) + align_down(view->solid, SPAN);
		uint64_t limit = min64(span + SPAN, partition_end(node->inode->partition));

		if (space_seek(call->fs, span, limit, true) == limit)
			break;
		err = wide_show(call, node, view, view->solid);
	}
	return err;
}

/* A trim alone would leave the file's last pages in it, and it would never be whole again. */
void wide_leave(struct call *call, const struct node *node, const struct view *view)
{
	uint64_t *mapped_end = &view_resource(call->fs, view)->mapping.mapped_end;
	uint64_t end = align_up(node->inode->size, CTK_PAGE), start = align_down(end, SPAN);
	uint64_t own = *mapped_end;

	*mapped_end = 0; /* For a moment, so that only the others count. */
	if (own > start && start < end && node->inode->nlink && file_reach(node) <= end &&
	    file_mapped_end(call->fs, node->ino) <= start &&
	    partition_size(node->inode->partition) >= SPAN &&
	    span_is_gathered(call->fs, node_address(node) + start))
		file_restage(call, node, start, end - start);
	*mapped_end = own;
}

/* ---- Cutting ---- */

static char *span_of(const char *addr)
{
	return (char *)addr - (uintptr_t)addr % SPAN;
}

/* A span goes when the last of its view's addresses does. */
int wide_range_to_unmap(const struct view *lower, const struct view *upper, char **from, char **to)
{
	bool stays_below = lower && lower->address < *from;
	bool stays_above = upper && view_at(upper, upper->end) > *to;

	if (stays_below && stays_above && span_of(*from) == span_of(*to))
		return -EINVAL;
	if (lower)
		*from = span_of(*from) + (stays_below ? SPAN : 0);
	if (upper)
		*to = span_of(*to) + (stays_above ? 0 : SPAN);
	return 0;
}
