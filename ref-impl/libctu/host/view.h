/* SPDX-License-Identifier: MIT */
/*
 * A view is a mapping as its own process has it: the process's page table as a cache of the PPT.
 *
 * The embedded back end needs one kernel mapping, a *piece*, for each physical run, and a process
 * gets only vm.max_map_count of them. So a view starts with a *solid* part, which leads to real
 * pages and stays. The rest is *loose*: it raises SIGBUS until a fault maps a piece of it, and is
 * thrown out again when pieces run short. Holes are always loose, and read-only: see shadow.c.
 * Compacting the file instead would need free space, and could not move what others have mapped.
 * Under the module, all that the file has is solid.
 *
 * All of this needs the mappings' lock, and what takes a call also needs the inode's.
 */
#pragma once

#include <sys/mman.h>

#include "host.h"
#include "libctu/sharing/file_ref.h"

#define ACCESS_BITS (PROT_READ | PROT_WRITE | PROT_EXEC)

struct view {
	char *address;
	uint64_t start, end; /* in the file */
	uint64_t solid;      /* in the file: where the solid part ends */
	uint64_t solid_pieces, loose_pieces;
	uint64_t next_fault; /* where a scan of the loose part would fault next */
	uint32_t scan_pieces;
	uint64_t filled_end; /* in the file: where the last hole that a store filled ends */
	uint32_t fill_pages; /* and its length */
	uint32_t fills;      /* how many did not go on from the one before */
	uint32_t ref;
	int prot;
	int key; /* a protection key, or 0 */
	bool shared;
	bool open;     /* for stores. Until then it is read-only, so that the first one is seen */
	bool unforked; /* a child of fork() does not have it */
	bool has_shown_holes;
	bool wide; /* see wide.h */
};

static inline struct views *views_of(const struct ctu_fs *fs)
{
	return &fs->image->views;
}

/* Whether the kernel cannot map single pages of the mount's image. */
static inline bool mount_is_wide(const struct ctu_fs *fs)
{
	return !fs->window && fs->image->dax_alignment > CTK_PAGE;
}

static inline struct resource *view_resource(const struct ctu_fs *fs, const struct view *view)
{
	return resource_at(fs, view->ref);
}

static inline char *view_at(const struct view *view, uint64_t offset)
{
	return view->address + (offset - view->start);
}

static inline uint64_t view_offset(const struct view *view, const void *addr)
{
	return view->start + ((const char *)addr - view->address);
}

/* The kernel's mappings of the view can start and end only at such offsets. */
static inline uint64_t view_floor(const struct view *view, uint64_t offset)
{
	return view->wide ? align_down(offset, CTK_HUGE_PAGE) : offset;
}

static inline uint64_t view_ceiling(const struct view *view, uint64_t offset)
{
	return view->wide ? align_up(offset, CTK_HUGE_PAGE) : offset;
}

/* Where those of the whole view start, and their length up to the offset @end. */
static inline char *view_base(const struct view *view)
{
	return view->address - (view->start - view_floor(view, view->start));
}

static inline uint64_t view_extent(const struct view *view, uint64_t end)
{
	return view_ceiling(view, end) - view_floor(view, view->start);
}

/* Such a view has pages of its own, so nothing of it is ever loose. */
static inline bool view_has_copies(const struct view *view)
{
	return !view->shared && view->open;
}

/* Whether its open file allows stores through a shared mapping. */
static inline bool view_may_write(const struct ctu_fs *fs, const struct view *view)
{
	return (resource_at(fs, view_resource(fs, view)->file)->open.flags & O_ACCMODE) == O_RDWR;
}

static inline struct node view_lock(struct call *call, struct ctu_fs *fs, const struct view *view)
{
	call_begin(call, fs);
	call_lock(call, inode_lock(fs, view_resource(fs, view)->ino));
	return node_of(fs, view_resource(fs, view)->ino);
}

/* Takes addresses, which raise SIGBUS as if past a file's end, where mmap's @flags say. */
int view_reserve(const struct ctu_fs *fs, struct view *view, int flags);

/* Takes in what the file has gained, and maps as much as should not wait for a fault. */
int view_fill(struct call *call, const struct node *node, struct view *view);

/* Maps the page at @offset, which the file has; as a real one, for a @store. */
int view_show(struct call *call, const struct node *node, struct view *view, uint64_t offset,
	      bool store);

/* Has [from, to) raise SIGBUS again. */
int view_hide(struct ctu_fs *fs, struct view *view, uint64_t from, uint64_t to);

/* Lets stores through. */
int view_open(struct call *call, const struct node *node, struct view *view);

/* Brings the page table in line with the view's protection, and fills it. */
int view_protect(struct call *call, const struct node *node, struct view *view);

/* Sets the view's counts of pieces, and keeps the sums. */
void view_count(struct views *views, struct view *view, uint64_t solid, uint64_t loose);
