// SPDX-License-Identifier: MIT
#include <stdlib.h>
#include <unistd.h>

#include "../file.h"
#include "../pin.h"
#include "../stores.h"
#include "view.h"

#define PAST_ANY_IMAGE ((off_t)1 << 50)
#define USUAL_MAX_MAP_COUNT 65530U
#define PIECES_ALWAYS_SOLID 4U
#define PIECES_NEVER_EVICTED 256U
#define MOST_SCAN_PIECES 64U
/* The module's pieces never merge, and it looks at each of them whenever pages move. */
#define MOST_MODULE_PIECES 256U

/* ---- The budget of pieces ---- */

static uint64_t views_most_pieces(struct views *views)
{
	char text[16] = "";
	int fd;

	if (views->most_pieces)
		return views->most_pieces;
	fd = open("/proc/sys/vm/max_map_count", O_RDONLY | O_CLOEXEC);
	views->most_pieces = fd >= 0 && read(fd, text, sizeof(text) - 1) > 0
				     ? strtoull(text, NULL, 10)
				     : USUAL_MAX_MAP_COUNT;
	if (fd >= 0)
		close(fd);
	return views->most_pieces;
}

/* Where faults are welcome, it is quicker not to map many pieces that may never be touched. */
static bool view_may_grow_solid(struct views *views, const struct view *view)
{
	return view->solid_pieces < PIECES_ALWAYS_SOLID ||
	       views->solid_pieces < views_most_pieces(views) / 8 * (views->forwarded ? 1 : 5);
}

static bool views_are_full(struct views *views)
{
	return views->loose_pieces > PIECES_NEVER_EVICTED &&
	       views->solid_pieces + views->loose_pieces >=
		       views_most_pieces(views) / 4 * (views->forwarded ? 2 : 3);
}

void view_count(struct views *views, struct view *view, uint64_t solid, uint64_t loose)
{
	views->solid_pieces += solid - view->solid_pieces;
	views->loose_pieces += loose - view->loose_pieces;
	view->solid_pieces = solid;
	view->loose_pieces = loose;
}

/* Throws out the loose part that has the most pieces. That is safe without its inode's lock. */
static void views_evict(struct ctu_fs *fs)
{
	struct views *views = views_of(fs);
	struct view *victim = views->all;

	for (struct view *view = views->all; view < views->all + views->count; view++) {
		if (view->loose_pieces > victim->loose_pieces)
			victim = view;
	}
	view_hide(fs, victim, victim->solid, victim->end);
	view_count(views, victim, victim->solid_pieces, 0);
}

/* ---- Pieces ---- */

static int view_read_only(const struct view *view)
{
	return view->prot & PROT_WRITE ? (view->prot & ~PROT_WRITE) | PROT_READ : view->prot;
}

static int view_access(const struct view *view)
{
	return view->open ? view->prot : view_read_only(view);
}

/* What a new kernel mapping does not inherit from the one that it replaces. */
static int view_finish(const struct view *view, void *at, uint64_t len, int prot)
{
	if (at == MAP_FAILED || (view->key && pkey_mprotect(at, len, prot, view->key)))
		return -errno;
	return view->unforked && madvise(at, len, MADV_DONTFORK) ? -errno : 0;
}

static int view_map(const struct view *view, uint64_t from, uint64_t len, int prot, int flags,
		    int fd, off_t offset)
{
	return view_finish(
		view,
		mmap(view_at(view, from), len, prot, flags | MAP_FIXED | MAP_NORESERVE, fd, offset),
		len, prot);
}

int view_reserve(const struct ctu_fs *fs, struct view *view, int flags)
{
	uint64_t len = view->end - view->start;
	int prot = view->prot & ~PROT_EXEC;

	view->address = mmap(view->address, len, prot, MAP_PRIVATE | MAP_NORESERVE | flags,
			     ((const struct image *)fs->file)->fd, PAST_ANY_IMAGE);
	view->solid = view->start;
	return view_finish(view, view->address, len, prot);
}

/* The image may lie where nothing may be run. Then a jump here raises SIGSEGV, which is mended too.
 */
int view_hide(struct ctu_fs *fs, struct view *view, uint64_t from, uint64_t to)
{
	struct views *views = views_of(fs);
	uint64_t solid = view->solid_pieces, loose = view->loose_pieces;

	if (from >= to)
		return 0;
	/* Which of the pieces lie on which side is not known. */
	if (from < view->solid) {
		loose += solid;
		solid = min64(solid, (from - view->start) / CTK_PAGE);
		view->solid = from;
	}
	view_count(views, view, solid, from == view->solid && to == view->end ? 0 : loose + 2);
	views->changes++;
	return view_map(view, from, to - from, view->prot & ~PROT_EXEC, MAP_PRIVATE,
			((const struct image *)fs->file)->fd,
			PAST_ANY_IMAGE + (off_t)((from - view->start) % PAST_ANY_IMAGE));
}

/* A physical run of the file, or a hole. */
struct run {
	uint64_t start, end;
	const uint8_t *memory;
};

static struct run run_at(const struct ctu_fs *fs, const struct node *node, uint64_t start,
			 uint64_t limit)
{
	struct run run = {start, start, NULL};

	for (uint64_t len; run.end < limit; run.end += len) {
		const uint8_t *memory;

		len = limit - run.end;
		memory = ctk_resolve(&fs->ctk, node_address(node) + run.end, &len);
		if (run.end == start)
			run.memory = memory;
		else if (memory != (run.memory ? run.memory + (run.end - start) : NULL))
			break;
	}
	return run;
}

static int view_map_pages(const struct ctu_fs *fs, const struct view *view, const struct run *run)
{
	const struct image *image = fs->file;
	int sharing = fs->medium == MEDIUM_DAX ? MAP_SHARED_VALIDATE | MAP_SYNC : MAP_SHARED;
	uint64_t len = run->end - run->start;

	if (!run->memory)
		return view_map(view, run->start, len, view->prot, MAP_PRIVATE | MAP_ANONYMOUS, -1,
				0);
	return view_map(view, run->start, len, view_access(view),
			view->shared ? sharing : MAP_PRIVATE, image->fd,
			run->memory - fs->ctk.image);
}

/* Maps the start of a hole, and cuts @run down to that. -ENODEV if there is no shadow for it. */
static int view_map_hole(struct ctu_fs *fs, struct view *view, struct run *run)
{
	const struct image *image = fs->file;
	off_t shadow = shadow_offset(image);

	if (shadow < 0)
		return -ENODEV;
	if (!view_item(fs, view)->mapping.shows_holes) {
		shadow_publish(fs, fs->holder);
		view_item(fs, view)->mapping.shows_holes = true;
		view->has_shown_holes = true;
	}
	views_of(fs)->changes++;
	run->end = min64(run->end, align_up(run->start + 1, SHADOW_SIZE));
	return view_map(view, run->start, run->end - run->start, view_read_only(view), MAP_SHARED,
			image->shadow_fd, shadow + (off_t)(run->start % SHADOW_SIZE));
}

static int view_map_loose(struct ctu_fs *fs, struct view *view, struct run *run)
{
	int err = run->memory ? view_map_pages(fs, view, run) : view_map_hole(fs, view, run);

	if (!err)
		view_count(views_of(fs), view, view->solid_pieces, view->loose_pieces + 1);
	return err;
}

/* ---- The solid part ---- */

static int view_fill_from_module(struct ctu_fs *fs, const struct node *node, struct view *view,
				 uint64_t end)
{
	const struct image *image = fs->file;
	bool anew = view->solid_pieces >= MOST_MODULE_PIECES && !view_has_copies(view);
	uint64_t from = anew ? view->start : view->solid;
	int err = view_map(view, from, end - from, view_access(view),
			   view->shared ? MAP_SHARED : MAP_PRIVATE, image->module_fd,
			   kmod_following_offset(image, node_address(node) + from));

	if (err)
		return err;
	view->solid = end;
	view_count(views_of(fs), view, anew ? 1 : view->solid_pieces + 1, 0);
	return 0;
}

/* For a private view that cannot lead to the file's pages. POSIX lets it miss later writes to the
 * file. */
static int view_fill_by_copy(struct ctu_fs *fs, const struct node *node, struct view *view,
			     uint64_t end)
{
	uint64_t len = end - view->solid;
	char *copy = mmap(NULL, len, PROT_READ | PROT_WRITE,
			  MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	void *moved = MAP_FAILED;
	int err;

	if (copy == MAP_FAILED)
		return -errno;
	for (struct run run = {.end = view->solid}; run.end < end;) {
		run = run_at(fs, node, run.end, end);
		if (run.memory)
			memcpy(copy + (run.start - view->solid), run.memory, run.end - run.start);
	}
	if (mprotect(copy, len, view->prot) == 0)
		moved = mremap(copy, len, len, MREMAP_MAYMOVE | MREMAP_FIXED,
			       view_at(view, view->solid));
	err = view_finish(view, moved, len, view->prot);
	if (moved == MAP_FAILED)
		munmap(copy, len);
	else
		view->solid = end;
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
	struct item *item = view_item(fs, view);
	bool eager = !views->forwarded;
	struct run run;
	uint64_t end;
	int err;

	pin_extend(call, node, item, eager && view->shared);
	end = eager ? item->mapping.pinned
		    : min64(item->mapping.pinned, align_up(node->inode->size, CTK_PAGE));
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

/* Gives a hole a page. This view will map it itself, so its own holes need not be revoked. */
static int view_back_page(struct call *call, const struct node *node, const struct view *view,
			  uint64_t offset)
{
	struct item *item = view_item(call->fs, view);
	bool shows_holes = item->mapping.shows_holes;
	int err;

	item->mapping.shows_holes = false;
	err = file_back(call, node, offset, offset + CTK_PAGE);
	item->mapping.shows_holes = shows_holes;
	return err;
}

/* Maps the run at @offset, from the start of its huge page if it has all that; and more in a scan.
 */
static int view_show_loose(struct ctu_fs *fs, const struct node *node, struct view *view,
			   uint64_t offset, bool store)
{
	uint64_t end =
		min64(view_item(fs, view)->mapping.pinned, align_up(node->inode->size, CTK_PAGE));
	struct run run =
		run_at(fs, node, max64(align_down(offset, CTK_HUGE_PAGE), view->solid), end);
	int err;

	if (run.end <= offset || store)
		run = run_at(fs, node, offset, end);
	if (views_are_full(views_of(fs)))
		views_evict(fs);
	err = view_map_loose(fs, view, &run);
	if (err == -ENOMEM) {
		views_evict(fs);
		err = view_map_loose(fs, view, &run);
	}

	view->scan_pieces = offset == view->next_fault && !store
				    ? min64(2 * view->scan_pieces + 1, MOST_SCAN_PIECES)
				    : 0;
	view->next_fault = run.end;
	for (uint32_t i = 0; !err && i < view->scan_pieces && run.end < end; i++) {
		run = run_at(fs, node, run.end, end);
		if (view_map_loose(fs, view, &run))
			break;
		view->next_fault = run.end;
	}
	return err;
}

int view_show(struct call *call, const struct node *node, struct view *view, uint64_t offset,
	      bool store)
{
	struct ctu_fs *fs = call->fs;
	bool all_solid = fs->window || view_has_copies(view);
	int err = 0;

	if (all_solid || offset >= view_item(fs, view)->mapping.pinned)
		err = view_fill(call, node, view);
	if (!err && store && offset >= view->solid)
		err = view_back_page(call, node, view, offset);
	if (!err && offset == view->solid)
		err = view_fill_solid(fs, node, view,
				      min64(view_item(fs, view)->mapping.pinned,
					    align_up(node->inode->size, CTK_PAGE)));
	if (err || offset < view->solid)
		return err;

	err = view_show_loose(fs, node, view, offset, store);
	/* With no shadow, a hole that is read gets a page, as on tmpfs. */
	return err == -ENODEV && !store ? view_show(call, node, view, offset, true) : err;
}

/* ---- Protection ---- */

static int view_apply(struct call *call, const struct node *node, struct view *view)
{
	uint64_t len = view->solid - view->start;
	int err = len && pkey_mprotect(view->address, len, view_access(view),
				       view->key ? view->key : -1)
			  ? -errno
			  : 0;

	if (!err)
		err = view_hide(call->fs, view, view->solid, view->end);
	else if (!view->open && view_needs_copy_to_run(view, err))
		err = view_hide(call->fs, view, view->start, view->end);
	return err ? err : view_fill(call, node, view);
}

int view_open(struct call *call, const struct node *node, struct view *view)
{
	int err = view->shared ? stores_begin(call, node, view_item(call->fs, view)) : 0;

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

/* ---- Making way for a hole ---- */

uint64_t views_vacate(struct ctu_fs *fs, uint64_t ino, uint64_t start, uint64_t end)
{
	struct views *views = views_of(fs);
	uint64_t pinned = 0;

	/* The module takes the pages out of every process itself. */
	if (fs->window)
		return 0;
	for (const struct item *item = NULL; (item = hold_next_mapping(fs, ino, item));) {
		if (item_load(&item->owner) != fs->holder && item->mapping.start < end &&
		    segment_is_alive(fs->file, item_load(&item->owner)))
			pinned = max64(pinned, item->mapping.pinned);
	}
	for (struct view *view = views->all; view < views->all + views->count; view++) {
		const struct item *item = view_item(fs, view);

		if (item->ino != ino || view->start >= end || item->mapping.pinned <= start)
			continue;
		if (!views->forwarded)
			handler_watch(fs);
		if (view_has_copies(view) ||
		    view_hide(fs, view, max64(start, view->start), min64(end, view->end)))
			pinned = max64(pinned, item->mapping.pinned);
	}
	return pinned;
}
