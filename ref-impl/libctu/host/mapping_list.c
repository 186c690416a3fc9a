// SPDX-License-Identifier: MIT
/* A mount's list of mappings: finding, splitting and joining them, and handing them to a child. */
#include "mapping_list.h"
#include "wide.h"

#define FIRST_ROOM 64U

/* The index of the first view that ends above @addr. */
static size_t views_index(const struct views *views, const void *addr)
{
	size_t low = 0, high = views->count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;
		const struct view *view = &views->all[middle];

		if ((uintptr_t)view_at(view, view->end) <= (uintptr_t)addr)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

struct view *mappings_find(const struct ctu_fs *fs, const void *addr, size_t len)
{
	const struct views *views = views_of(fs);
	size_t index = views_index(views, addr);
	uintptr_t start = index < views->count ? (uintptr_t)views->all[index].address : 0;

	if (!start || !len || (start > (uintptr_t)addr && start - (uintptr_t)addr >= len))
		return NULL;
	return &views->all[index];
}

/* The wide view that owns the addresses on both sides of @addr, if there is one. */
static const struct view *mappings_wide_around(const struct ctu_fs *fs, const char *addr)
{
	size_t inside = (uintptr_t)addr % CTK_HUGE_PAGE;
	const struct view *view = inside ? mappings_find(fs, addr - inside, CTK_HUGE_PAGE) : NULL;

	return view && view->wide ? view : NULL;
}

bool mappings_cut_span_at(const struct ctu_fs *fs, const char *addr)
{
	const struct view *view = mappings_wide_around(fs, addr);

	return view && view->address < addr && addr < view_at(view, view->end);
}

bool mappings_next_part(const struct ctu_fs *fs, struct part *part, const char *limit)
{
	struct view *view;

	part->address += part->len;
	if (part->address >= limit)
		return false;
	part->len = limit - part->address;
	view = mappings_find(fs, part->address, part->len);
	part->view = view && view->address <= part->address ? view : NULL;
	if (view)
		part->len =
			min64(part->len, (part->view ? view_at(view, view->end) : view->address) -
						 part->address);
	return true;
}

/* Makes sure that one more view can be listed. */
static int views_make_room(struct ctu_fs *fs)
{
	struct views *views = views_of(fs);
	size_t room = max64(2 * views->room, FIRST_ROOM);
	struct view *all;

	if (views->count < views->room)
		return 0;
	all = fs_alloc(fs, room * sizeof(*all));
	if (!all)
		return -ENOMEM;
	if (views->count)
		memcpy(all, views->all, views->count * sizeof(*all));
	fs_free(fs, views->all);
	views->all = all;
	views->room = room;
	return 0;
}

/* There is room. The view has no pieces yet. */
static struct view *views_insert(struct ctu_fs *fs, const struct view *view)
{
	struct views *views = views_of(fs);
	struct view *place = views->all + views_index(views, view->address);

	memmove(place + 1, place, (views->all + views->count++ - place) * sizeof(*place));
	*place = *view;
	place->solid_pieces = place->loose_pieces = 0;
	shared_store(&fs->mapped_low, (uintptr_t)views->all->address);
	shared_store(&fs->mapped_high, max64(fs->mapped_high, (uintptr_t)view_at(view, view->end)));
	return place;
}

static void views_remove(struct views *views, struct view *view)
{
	view_count(views, view, 0, 0);
	memmove(view, view + 1, (views->all + --views->count - view) * sizeof(*view));
}

/* Ends a view whose addresses no longer lead to its file. */
static void views_drop(struct ctu_fs *fs, struct view *view)
{
	struct call call;
	struct node node = view_lock(&call, fs, view);

	if (view->wide)
		wide_leave(&call, &node, view);
	file_ref_drop(&call, view->ref, &node);
	call_unlock(&call);
	views_remove(views_of(fs), view);
}

/* A copy of the view's reference for @owner, from @start on; or 0. The inode is locked. */
static uint32_t view_copy_ref(struct ctu_fs *fs, const struct view *view, uint32_t owner,
			      uint64_t start)
{
	uint32_t ref = resource_take(fs, owner);
	struct resource *resource = ref ? resource_at(fs, ref) : NULL;

	if (!resource)
		return 0;
	resource->bequeathed = owner != fs->client;
	resource->mapping = view_resource(fs, view)->mapping;
	resource->mapping.start = start;
	resource->mapping.mapped_end =
		resource->mapping.mapped_end > start ? resource->mapping.mapped_end : 0;
	resource->mapping.view = view - views_of(fs)->all;
	file_ref_share(fs, ref, RESOURCE_MAPPING, view->ref);
	return ref;
}

/* ---- Splitting and joining ---- */

static int views_split_at(struct ctu_fs *fs, const char *addr)
{
	struct views *views = views_of(fs);
	int err = views_make_room(fs);
	struct view *lower = mappings_find(fs, addr, 1), upper;
	uint64_t solid, loose, share;
	struct resource *resource;
	struct call call;

	if (!lower || lower->address == addr)
		return 0;
	upper = *lower;
	upper.start = view_offset(lower, addr);
	upper.address = view_at(lower, upper.start);
	upper.solid = max64(upper.solid, upper.start);

	view_lock(&call, fs, lower);
	upper.ref = err ? 0 : view_copy_ref(fs, lower, fs->client, upper.start);
	if (upper.ref) {
		resource = view_resource(fs, lower);
		resource->mapping.end = lower->end = upper.start;
		resource->mapping.mapped_end =
			min64(resource->mapping.mapped_end, view_ceiling(lower, lower->end));
	}
	call_unlock(&call);
	if (!upper.ref)
		return -ENOMEM;

	/* Solid pieces are shared out by length. Loose ones may all lie on either side. */
	solid = lower->solid_pieces;
	loose = lower->loose_pieces;
	share = solid * ((upper.solid - upper.start) / CTK_PAGE) /
		max64((lower->solid - lower->start) / CTK_PAGE, 1);
	lower->solid = min64(lower->solid, lower->end);
	view_count(views, lower, solid - share,
		   min64(loose, (lower->end - lower->solid) / CTK_PAGE));
	view_count(views, views_insert(fs, &upper), share,
		   min64(loose, (upper.end - upper.solid) / CTK_PAGE));
	return 0;
}

int mappings_split(struct ctu_fs *fs, const char *addr, size_t len)
{
	int err = views_split_at(fs, addr);

	return err ? err : views_split_at(fs, addr + len);
}

static bool view_goes_on(const struct ctu_fs *fs, const struct view *lower,
			 const struct view *upper)
{
	return view_at(lower, lower->end) == upper->address && lower->end == upper->start &&
	       view_resource(fs, lower)->file == view_resource(fs, upper)->file &&
	       lower->prot == upper->prot && lower->key == upper->key &&
	       lower->shared == upper->shared && lower->unforked == upper->unforked;
}

/* Makes the view above @lower a part of it. */
static bool views_join(struct ctu_fs *fs, struct view *lower)
{
	struct view *upper = lower + 1;
	struct resource *resource = view_resource(fs, lower), *other = view_resource(fs, upper);
	struct call call;
	struct node node = view_lock(&call, fs, lower);
	int err = lower->open == upper->open ? 0
					     : view_open(&call, &node, lower->open ? upper : lower);
	bool whole;

	/* What is solid above must not become loose where nothing may be. */
	if (!err && upper->solid > upper->start && lower->solid < lower->end)
		err = view_fill(&call, &node, lower);
	whole = lower->solid == lower->end;
	if (err ||
	    (!whole && upper->solid > upper->start && (fs->window || view_has_copies(upper)))) {
		call_unlock(&call);
		return false;
	}
	view_count(views_of(fs), lower, lower->solid_pieces + (whole ? upper->solid_pieces : 0),
		   lower->loose_pieces + upper->loose_pieces +
			   (whole ? 0 : upper->solid_pieces + 2));
	lower->solid = whole ? upper->solid : lower->solid;
	lower->has_shown_holes |= upper->has_shown_holes;
	resource->mapping.end = lower->end = upper->end;
	resource->mapping.mapped_end =
		max64(resource->mapping.mapped_end, other->mapping.mapped_end);
	resource->mapping.shows_holes |= other->mapping.shows_holes;
	other->mapping.storing = false; /* The next look at the whole sees its stores. */
	file_ref_drop(&call, upper->ref, &node);
	call_unlock(&call);
	views_remove(views_of(fs), upper);
	return true;
}

void mappings_join(struct ctu_fs *fs, const char *addr, size_t len)
{
	struct views *views = views_of(fs);
	size_t index = views_index(views, addr);

	for (index -= index > 0;
	     index + 1 < views->count && views->all[index + 1].address <= addr + len;) {
		struct view *lower = &views->all[index];

		if (!view_goes_on(fs, lower, lower + 1) || !views_join(fs, lower))
			index++;
	}
}

/* ---- Coming and going ---- */

static void mappings_forget(struct ctu_fs *fs, const char *addr, size_t len)
{
	bool split = !mappings_split(fs, addr, len);
	struct view *view;

	/* With no resource for the rest of a view, its reference stays until the process ends. */
	while ((view = mappings_find(fs, addr, len))) {
		if (split)
			views_drop(fs, view);
		else
			views_remove(views_of(fs), view);
	}
}

int mappings_unmap(struct ctu_fs *fs, void *addr, size_t len)
{
	char *from = addr, *to;
	int err;

	if ((uintptr_t)addr % CTK_PAGE || !len || len > INT64_MAX)
		return -EINVAL;
	len = align_up(len, CTK_PAGE);
	to = from + len;
	err = wide_range_to_unmap(mappings_wide_around(fs, from), mappings_wide_around(fs, to),
				  &from, &to);
	if (!err)
		err = mappings_split(fs, addr, len);
	if (err || (from < to && munmap(from, to - from)))
		return err ? err : -errno;
	mappings_forget(fs, addr, len);
	return 0;
}

void ctu_mapped_over(struct ctu_fs *fs, void *addr, size_t len)
{
	if (!fs->image)
		return;
	fs_lock(fs, &fs->mappings_lock);
	mappings_forget(fs, addr, align_up(len, CTK_PAGE));
	fs_unlock(fs, &fs->mappings_lock);
}

void mappings_unmap_all(struct ctu_fs *fs)
{
	struct views *views = views_of(fs);

	while (views->count) {
		struct view *view = &views->all[views->count - 1];

		munmap(view_base(view), view_extent(view, view->end));
		views_drop(fs, view);
	}
	fs_free(fs, views->all);
	views->all = NULL;
	views->room = 0;
}

int mappings_add(struct ctu_fs *fs, struct view wanted, int flags, void **out)
{
	uint64_t len = view_extent(&wanted, wanted.end);
	int refused = wanted.wide ? wide_check(fs, &wanted, flags) : 0;
	int err = refused ? refused : view_reserve(fs, &wanted, flags);
	bool reserved = !refused && wanted.address != MAP_FAILED;
	struct view *view = &wanted;
	struct call call;
	struct node node;

	/* Without MAP_FIXED too: the program may have unmapped a view behind our back. */
	if (reserved)
		mappings_forget(fs, view_base(&wanted), len);
	if (!err)
		err = views_make_room(fs);

	node = view_lock(&call, fs, view);
	if (!err) {
		view = views_insert(fs, &wanted);
		err = view_protect(&call, &node, view);
	}
	if (err && reserved)
		munmap(view_base(&wanted), len);
	if (err)
		file_ref_drop(&call, wanted.ref, &node);
	call_unlock(&call);

	if (err && view != &wanted)
		views_remove(views_of(fs), view);
	if (!err)
		*out = wanted.address;
	return err == -ENOSPC ? -ENOMEM : err;
}

/* ---- fork ---- */

int mappings_bequeath(struct ctu_fs *fs, uint32_t client)
{
	struct views *views = views_of(fs);
	int err = 0;

	fs_lock(fs, &fs->mappings_lock);
	if (views->count)
		shadow_publish(fs, client);
	for (struct view *view = views->all; view < views->all + views->count && !err; view++) {
		struct call call;

		view_lock(&call, fs, view);
		if (!view->unforked && !view_copy_ref(fs, view, client, view->start))
			err = -ENFILE;
		call_unlock(&call);
	}
	shared_store32(&fs->clients[client].behind, views->count > 0);
	fs_unlock(fs, &fs->mappings_lock);
	return err;
}

/* A writer that came before this process could be found has not waited for it. */
static void view_adopt(struct ctu_fs *fs, struct view *view, uint32_t ref)
{
	struct resource *resource = resource_at(fs, ref);
	struct call call;

	view->ref = ref;
	view_lock(&call, fs, view);
	resource->bequeathed = false; /* It does not outlast an exec. */
	/* Another thread of the parent may have touched the view between the token and the fork. */
	if (view->solid > max64(view->start, resource->mapping.mapped_end) || view->loose_pieces)
		view_hide(fs, view, max64(view->start, resource->mapping.mapped_end), view->end);
	resource->mapping.storing = view->shared && view->open;
	if (view->has_shown_holes && !resource->mapping.shows_holes)
		shadow_revoke(fs, fs->client);
	call_unlock(&call);
}

void mappings_adopt(struct ctu_fs *fs)
{
	struct views *views = views_of(fs);

	fs->env.lock_init(fs->env.context, &fs->mappings_lock);
	if (!views->count)
		return;
	shadow_publish(fs, fs->client);
	for (uint32_t at = 0; (at = resource_next_of(fs, fs->client, at));) {
		const struct resource *resource = resource_at(fs, at);

		if (resource->kind == RESOURCE_MAPPING && resource->mapping.view < views->count)
			view_adopt(fs, &views->all[resource->mapping.view], at);
	}
	for (size_t i = views->count; i--;) {
		if (views->all[i].unforked)
			views_remove(views, &views->all[i]);
	}
}
