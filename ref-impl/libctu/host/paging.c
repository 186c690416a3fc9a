// SPDX-License-Identifier: MIT
/* Which of a view's pages are mapped, and when; and which holes get pages. */
#include "libctu/files/file.h"
#include "libctu/sharing/file_mapping.h"
#include "libctu/sharing/stores.h"
#include "pieces.h"
#include "wide.h"

#define MOST_SCAN_PIECES 64U
/* Stores take only their own pages, for so many that are scattered or so long a run. */
#define EXACT_FILLS 4096U
#define EXACT_FILLS_ON_DISK 128U /* where each waits for the disk */
#define EXACT_RUN 16U
/* The module's pieces never merge, and it looks at each of them whenever pages move. */
#define MOST_MODULE_PIECES 256U

/* ---- The solid part ---- */

static int view_fill_from_module(struct ctu_fs *fs, const struct node *node, struct view *view,
				 uint64_t end)
{
	bool anew = view->solid_pieces >= MOST_MODULE_PIECES && !view_has_copies(view);
	uint64_t from = anew ? view->start : view->solid;
	int err = view_map(view, from, end - from, view_access(view),
			   view->shared ? MAP_SHARED : MAP_PRIVATE, fs->image->module_fd,
			   kmod_following_offset(fs->image, node_address(node) + from));

	if (err)
		return err;
	view->solid = end;
	view_count(views_of(fs), view, anew ? 1 : view->solid_pieces + 1, 0);
	return 0;
}

/* Reads the file's pages from @start on, up to @end or a bad one, and returns how many bytes. */
static uint64_t file_read_pages(struct ctu_fs *fs, const struct node *node, uint64_t start,
				uint64_t end, char *copy)
{
	for (struct run run = {.end = start}; run.end < end;) {
		uint64_t addr, good, len;

		run = run_at(fs, node, run.end, end);
		addr = node_address(node) + run.start;
		len = run.end - run.start;
		if (!run.memory || space_read(fs, addr, copy + (run.start - start), len))
			continue;
		good = bad_read(fs, addr, copy + (run.start - start), len);
		if (good < len)
			return run.start - start + good;
	}
	return end - start;
}

/* Takes the solid part up to @end, or up to a bad page, or past one, which raises SIGBUS. */
static int view_copy_next(struct ctu_fs *fs, const struct node *node, struct view *view,
			  uint64_t end)
{
	uint64_t room = end - view->solid, len;
	char *copy = mmap(NULL, room, PROT_READ | PROT_WRITE,
			  MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	void *moved = MAP_FAILED;
	int err;

	if (copy == MAP_FAILED)
		return -errno;
	len = file_read_pages(fs, node, view->solid, end, copy);
	if (len < room)
		munmap(copy + len, room - len);
	if (!len) {
		view->solid += CTK_PAGE;
		return 0;
	}
	if (mprotect(copy, len, view->prot) == 0)
		moved = mremap(copy, len, len, MREMAP_MAYMOVE | MREMAP_FIXED,
			       view_at(view, view->solid));
	err = view_finish(view, moved, len, view->prot);
	if (moved == MAP_FAILED)
		munmap(copy, len);
	else
		view->solid += len;
	return err;
}

/* For a private view that cannot lead to the file's pages. POSIX lets it miss later writes. */
static int view_fill_by_copy(struct ctu_fs *fs, const struct node *node, struct view *view,
			     uint64_t end)
{
	int err = 0;

	while (!err && view->solid < end)
		err = view_copy_next(fs, node, view, end);
	return err;
}

/* The kernel merges a piece with the one before it, if their pages follow each other. */
static bool run_goes_on(const struct ctu_fs *fs, const struct node *node, const struct view *view,
			const struct run *run)
{
	return run->memory && run->start > view->start &&
	       run_at(fs, node, run->start - CTK_PAGE, run->start).memory == run->memory - CTK_PAGE;
}

static int view_fill_in_place(struct ctu_fs *fs, const struct node *node, struct view *view,
			      uint64_t end)
{
	struct views *views = views_of(fs);

	if (fs->window)
		return view->solid < end ? view_fill_from_module(fs, node, view, end) : 0;
	if ((fs->image->dax_alignment && !view->shared) || fs->read_only)
		return view_fill_by_copy(fs, node, view, end);
	while (view->solid < end && view_may_grow_solid(views, view)) {
		const struct run run = run_at(fs, node, view->solid, end);
		int err;

		if (!run.memory && !view_has_copies(view))
			return 0;
		err = view_map_pages(fs, view, &run);
		if (err)
			return err;
		view->solid = run.end;
		view_count(views, view, view->solid_pieces + !run_goes_on(fs, node, view, &run),
			   view->loose_pieces);
	}
	return view->solid < end && view_has_copies(view) ? view_fill_by_copy(fs, node, view, end)
							  : 0;
}

/* The image may lie where nothing may be run, as /dev/shm often does. A copy can be. */
static bool view_needs_copy_to_run(const struct view *view, int err)
{
	return (err == -EPERM || err == -EACCES) && !view->shared && (view->prot & PROT_EXEC);
}

static int view_fill_solid(struct ctu_fs *fs, const struct node *node, struct view *view,
			   uint64_t end)
{
	int err = view_fill_in_place(fs, node, view, end);

	if (!view_needs_copy_to_run(view, err))
		return err;
	view->open = true;
	return view_fill_by_copy(fs, node, view, end);
}

/* ---- Filling ---- */

/* A few holes are cheaper to fill than the faults are that the program may not expect. */
static void view_back_holes(struct call *call, const struct node *node, const struct view *view,
			    uint64_t end)
{
	uint64_t file = node_address(node);
	uint64_t holes = end - view->solid -
			 space_backed_pages(call->fs, file + view->solid, file + end) * CTK_PAGE;

	if (holes && holes <= CTU_MAP_AHEAD)
		file_back(call, node, view->solid, end);
}

int view_fill(struct call *call, const struct node *node, struct view *view)
{
	struct ctu_fs *fs = call->fs;
	struct views *views = views_of(fs);
	struct resource *resource = view_resource(fs, view);
	bool eager = !views->forwarded;
	struct run run;
	uint64_t end;
	int err;

	if (view->wide) {
		if (eager)
			handler_watch(fs);
		return wide_fill(call, node, view, align_up(node->inode->size, CTK_PAGE));
	}
	file_mapping_extend(call, node, resource, eager && view->shared);
	end = eager ? resource->mapping.mapped_end
		    : min64(resource->mapping.mapped_end, align_up(node->inode->size, CTK_PAGE));
	if (eager && view->shared && view->open && !fs->window && view->solid < end)
		view_back_holes(call, node, view, end);
	err = view_fill_solid(fs, node, view, end);
	if (err || !eager)
		return err;

	if (view->solid < view->end)
		handler_watch(fs);
	for (run.end = view->solid; run.end < end && !err && !views_are_full(views);) {
		run = run_at(fs, node, run.end, end);
		err = view_map_loose(fs, view, &run);
	}
	return err == -ENODEV ? 0 : err;
}

/* Whether pages that may never be stored to can be spared. */
static bool view_may_fill_ahead(struct ctu_fs *fs, uint64_t len)
{
	return len / CTK_PAGE <= fs->pages &&
	       fs->backend->free_pages(fs) > max64(fs->pages / 16, 2 * CTK_HUGE_PAGE / CTK_PAGE);
}

/*
 * The pages that a store to the hole at @offset fills. Each fault costs a signal, and each run a
 * piece. So stores that go on from the last get ever more pages, and once very many have been
 * scattered, each gets so many that the whole view would fit in a few pieces.
 */
static struct run view_pages_to_fill(struct ctu_fs *fs, struct view *view, uint64_t offset,
				     uint64_t end)
{
	bool goes_on = view->fill_pages && offset == view->filled_end;
	uint32_t exact = fs->medium == MEDIUM_DISK ? EXACT_FILLS_ON_DISK : EXACT_FILLS;
	uint64_t len = CTK_PAGE;
	struct run run;

	view->fills += !goes_on && view->fills < exact;
	view->fill_pages = goes_on ? min64(view->fill_pages + 1 + view->fill_pages / 2,
					   CTK_HUGE_PAGE / CTK_PAGE)
				   : 1;
	if (view->fills == exact && view_may_fill_ahead(fs, end - view->start)) {
		while (len < CTK_HUGE_PAGE && (end - view->start) / len > exact)
			len *= 2;
	} else if (view->fill_pages > EXACT_RUN && view_may_fill_ahead(fs, 0)) {
		while (2 * len <= view->fill_pages * CTK_PAGE)
			len *= 2;
	}
	run = (struct run){max64(align_down(offset, len), view->start),
			   min64(align_up(offset + 1, len), end), NULL};
	view->filled_end = run.end;
	return run;
}

/*
 * Gives the hole at @offset a page, and perhaps its neighbours. The view will map what is there now
 * when it is touched, so its other holes need not be revoked.
 */
static int view_back(struct call *call, const struct node *node, struct view *view, uint64_t offset,
		     uint64_t end)
{
	struct resource *resource = view_resource(call->fs, view);
	bool shows_holes = resource->mapping.shows_holes;
	struct run run;
	int err = 0;

	if (run_at(call->fs, node, offset, offset + CTK_PAGE).memory)
		return 0;
	run = view_pages_to_fill(call->fs, view, offset, end);
	if (shows_holes)
		err = view_hide(call->fs, view, max64(run.start, view->solid), run.end);
	resource->mapping.shows_holes = false;
	if (!err)
		err = file_back(call, node, run.start, run.end);
	resource->mapping.shows_holes = shows_holes;
	return err;
}

/* Maps the run at @offset, from as far back as a few looks find it to start; in a scan, more. */
static int view_show_loose(struct ctu_fs *fs, const struct node *node, struct view *view,
			   uint64_t offset, uint64_t end)
{
	struct run run;
	int err;

	for (uint64_t span = CTK_HUGE_PAGE;; span /= 2) {
		run = run_at(fs, node, max64(align_down(offset, span), view->solid), end);
		if (run.end > offset)
			break;
	}
	if (views_are_full(views_of(fs)))
		views_evict(fs);
	err = view_map_loose(fs, view, &run);
	if (err == -ENOMEM) {
		views_evict(fs);
		err = view_map_loose(fs, view, &run);
	}

	view->scan_pieces =
		offset == view->next_fault ? min64(2 * view->scan_pieces + 1, MOST_SCAN_PIECES) : 0;
	view->next_fault = run.end;
	for (uint32_t i = 0; !err && i < view->scan_pieces && run.end < end; i++) {
		run = run_at(fs, node, run.end, end);
		if ((!run.memory && view->open) || view_map_loose(fs, view, &run))
			break;
		view->next_fault = run.end;
	}
	return err;
}

int view_show(struct call *call, const struct node *node, struct view *view, uint64_t offset,
	      bool store)
{
	struct ctu_fs *fs = call->fs;
	uint64_t end = min64(view->end, align_up(node->inode->size, CTK_PAGE));
	int err = 0;

	if (view->wide)
		return wide_show(call, node, view, offset);
	if (fs->window || view_has_copies(view) ||
	    end > view_resource(fs, view)->mapping.mapped_end)
		err = view_fill(call, node, view);
	if (!err && store && offset >= view->solid)
		err = view_back(call, node, view, offset, end);
	if (!err && offset == view->solid)
		err = view_fill_solid(fs, node, view, end);
	if (err || offset < view->solid)
		return err;

	err = view_show_loose(fs, node, view, offset, end);
	/* With no shadow, a hole that is read gets a page, as on tmpfs. */
	return err == -ENODEV && !store ? view_show(call, node, view, offset, true) : err;
}

/* ---- Protection ---- */

/* What stands in for a hole must stay read-only, so a loose part that has any is thrown out. */
static int view_apply(struct call *call, const struct node *node, struct view *view)
{
	uint64_t kept = view->has_shown_holes || (view->prot & PROT_EXEC) || view_has_copies(view)
				? view->solid
				: view->end;
	int err = kept > view->start && pkey_mprotect(view_base(view), view_extent(view, kept),
						      view_access(view), view->key ? view->key : -1)
			  ? -errno
			  : 0;

	if (!err)
		err = view_hide(call->fs, view, kept, view->end);
	else if (!view->open && view_needs_copy_to_run(view, err))
		err = view_hide(call->fs, view, view->start, view->end);
	return err ? err : view_fill(call, node, view);
}

int view_open(struct call *call, const struct node *node, struct view *view)
{
	int err = view->shared ? stores_begin(call, node, view_resource(call->fs, view)) : 0;

	if (err)
		return err;
	view->open = true;
	return view_apply(call, node, view);
}

int view_protect(struct call *call, const struct node *node, struct view *view)
{
	bool waits_for_store = view->shared && views_of(call->fs)->forwarded;

	if (!view->open && (view->prot & PROT_WRITE) && !waits_for_store)
		return view_open(call, node, view);
	return view_apply(call, node, view);
}
