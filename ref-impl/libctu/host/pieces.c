// SPDX-License-Identifier: MIT
#include <stdlib.h>
#include <unistd.h>

#include "cancel.h"
#include "libctu/files/mapped.h"
#include "pieces.h"

#define PAST_ANY_IMAGE ((off_t)1 << 50)
#define PAST_ANY_SHADOW ((off_t)1 << 62)
#define USUAL_MAX_MAP_COUNT 65530U
#define PIECES_ALWAYS_SOLID 4U
#define PIECES_NEVER_EVICTED 256U

/* ---- The budget of pieces ---- */

static uint64_t views_most_pieces(struct views *views)
{
	char text[16] = "";
	int fd, cancel;

	if (views->most_pieces)
		return views->most_pieces;
	cancel = cancel_forbid();
	fd = open("/proc/sys/vm/max_map_count", O_RDONLY | O_CLOEXEC);
	views->most_pieces = fd >= 0 && read(fd, text, sizeof(text) - 1) > 0
				     ? strtoull(text, NULL, 10)
				     : USUAL_MAX_MAP_COUNT;
	if (fd >= 0)
		close(fd);
	cancel_allow(cancel);
	return views->most_pieces;
}

/* Where faults are welcome, it is quicker not to map many pieces that may never be touched. */
bool view_may_grow_solid(struct views *views, const struct view *view)
{
	return view->solid_pieces < PIECES_ALWAYS_SOLID ||
	       views->solid_pieces < views_most_pieces(views) / 8 * (views->forwarded ? 1 : 5);
}

bool views_are_full(struct views *views)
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

void views_evict(struct ctu_fs *fs)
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

int view_access(const struct view *view)
{
	return view->open ? view->prot : view_read_only(view);
}

int view_finish(const struct view *view, void *at, uint64_t len, int prot)
{
	if (at == MAP_FAILED || (view->key && pkey_mprotect(at, len, prot, view->key)))
		return -errno;
	return view->unforked && madvise(at, len, MADV_DONTFORK) ? -errno : 0;
}

int view_map(const struct view *view, uint64_t from, uint64_t len, int prot, int flags, int fd,
	     off_t offset)
{
	char *at = view_base(view) + (from - view_floor(view, view->start));

	return view_finish(view, mmap(at, len, prot, flags | MAP_FIXED | MAP_NORESERVE, fd, offset),
			   len, prot);
}

/* What to map so that addresses raise SIGBUS: a file, far past its end. */
struct nowhere {
	int fd, sharing;
	off_t offset;
};

/*
 * devdax has neither private nor small mappings. A wide view takes it all the same, so that the
 * kernel lets nothing else into a part of a span.
 */
static struct nowhere view_nowhere(const struct ctu_fs *fs, const struct view *view)
{
	const struct image *image = fs->image;

	if (view->wide)
		return (struct nowhere){image->fd, MAP_SHARED, PAST_ANY_IMAGE};
	if (image->dax_alignment && image->on_module)
		return (struct nowhere){image->module_fd, MAP_PRIVATE, CTK_NOWHERE};
	if (image->dax_alignment)
		return (struct nowhere){image->shadow_fd, MAP_PRIVATE, PAST_ANY_SHADOW};
	return (struct nowhere){image->fd, MAP_PRIVATE, PAST_ANY_IMAGE};
}

int view_reserve(const struct ctu_fs *fs, struct view *view, int flags)
{
	const struct nowhere nowhere = view_nowhere(fs, view);
	/* For devdax, the kernel aligns an address only if it is given no hint. */
	bool anywhere = view->wide && !(flags & (MAP_FIXED | MAP_FIXED_NOREPLACE));
	uint64_t len = view_extent(view, view->end);
	int prot = view->prot & ~PROT_EXEC;
	char *base = mmap(anywhere ? NULL : view_base(view), len, prot,
			  nowhere.sharing | MAP_NORESERVE | flags, nowhere.fd, nowhere.offset);

	view->address = base;
	if (base != MAP_FAILED)
		view->address += view->start - view_floor(view, view->start);
	view->solid = view->start;
	return view_finish(view, base, len, prot);
}

/* The image may lie where nothing may be run. Then a jump here raises SIGSEGV, which we mend. */
int view_hide(struct ctu_fs *fs, struct view *view, uint64_t from, uint64_t to)
{
	struct views *views = views_of(fs);
	const struct nowhere nowhere = view_nowhere(fs, view);
	uint64_t solid = view->solid_pieces, loose = view->loose_pieces;
	uint64_t first = view_floor(view, from), skipped = first - view_floor(view, view->start);

	if (from >= to)
		return 0;
	from = max64(first, view->start);
	/* Which of the pieces lie on which side is not known. */
	if (from < view->solid) {
		loose += solid;
		solid = min64(solid, (from - view->start) / CTK_PAGE);
		view->solid = from;
	}
	if (from == view->solid && to == view->end) {
		view->has_shown_holes = false;
		view_count(views, view, solid, 0);
	} else {
		view_count(views, view, solid, loose + 2);
	}
	views->changes++;
	return view_map(view, first, view_ceiling(view, to) - first, view->prot & ~PROT_EXEC,
			nowhere.sharing, nowhere.fd,
			nowhere.offset + (off_t)(skipped % PAST_ANY_IMAGE));
}

struct run run_at(const struct ctu_fs *fs, const struct node *node, uint64_t start, uint64_t limit)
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

int view_map_pages(const struct ctu_fs *fs, const struct view *view, const struct run *run)
{
	int sharing = fs->medium == MEDIUM_DAX ? MAP_SHARED_VALIDATE | MAP_SYNC : MAP_SHARED;
	uint64_t len = run->end - run->start;

	if (!run->memory)
		return view_map(view, run->start, len, view->prot, MAP_PRIVATE | MAP_ANONYMOUS, -1,
				0);
	return view_map(view, run->start, len, view_access(view),
			view->shared ? sharing : MAP_PRIVATE, fs->image->fd,
			run->memory - fs->ctk.image);
}

/* Maps the start of a hole, and cuts @run down to that. -ENODEV if there is no shadow for it. */
static int view_map_hole(struct ctu_fs *fs, struct view *view, struct run *run)
{
	off_t shadow = shadow_offset(fs->image);

	if (shadow < 0)
		return -ENODEV;
	if (!view_resource(fs, view)->mapping.shows_holes) {
		shadow_publish(fs, fs->client);
		view_resource(fs, view)->mapping.shows_holes = true;
	}
	view->has_shown_holes = true;
	views_of(fs)->changes++;
	run->end = min64(run->end, align_up(run->start + 1, SHADOW_SIZE));
	return view_map(view, run->start, run->end - run->start, view_read_only(view), MAP_SHARED,
			fs->image->shadow_fd, shadow + (off_t)(run->start % SHADOW_SIZE));
}

int view_map_loose(struct ctu_fs *fs, struct view *view, struct run *run)
{
	int err = run->memory ? view_map_pages(fs, view, run) : view_map_hole(fs, view, run);

	if (!err)
		view_count(views_of(fs), view, view->solid_pieces, view->loose_pieces + 1);
	return err;
}

/* ---- Making way for a hole ---- */

uint64_t views_vacate(struct ctu_fs *fs, uint64_t ino, uint64_t start, uint64_t end)
{
	struct views *views = views_of(fs);
	uint64_t mapped_end = 0;

	/* The module takes the pages out of every process itself. */
	if (fs->window)
		return 0;
	if (mount_is_wide(fs))
		return file_mapped_end(fs, ino); /* A span must stay whole. */
	/* A gap in a piece makes three of it. */
	if (views_are_full(views))
		views_evict(fs);
	for_each_mapping(resource, fs, ino) {
		if (shared_load32(&resource->owner) != fs->client &&
		    resource->mapping.start < end &&
		    segment_is_alive(fs->image, shared_load32(&resource->owner)))
			mapped_end = max64(mapped_end, resource->mapping.mapped_end);
	}
	for (struct view *view = views->all; view < views->all + views->count; view++) {
		const struct resource *resource = view_resource(fs, view);

		if (resource->ino != ino || view->start >= end ||
		    resource->mapping.mapped_end <= start)
			continue;
		if (!views->forwarded)
			handler_watch(fs);
		shared_store32(&fs->clients[fs->client].behind, true);
		if (view_has_copies(view) ||
		    view_hide(fs, view, max64(start, view->start), min64(end, view->end)))
			mapped_end = max64(mapped_end, resource->mapping.mapped_end);
	}
	return mapped_end;
}
