/* SPDX-License-Identifier: MIT */
/* The kernel's mappings that make up a view, and how many there may be. paging.c picks them. */
#pragma once

#include "view.h"

bool view_may_grow_solid(struct views *views, const struct view *view);
bool views_are_full(struct views *views);
/* Throws out the loose part that has the most pieces. That is safe without its inode's lock. */
void views_evict(struct ctu_fs *fs);

/* The protection of the view's real pages. */
int view_access(const struct view *view);

/* mmap, at the offset @from of the file. */
int view_map(const struct view *view, uint64_t from, uint64_t len, int prot, int flags, int fd,
	     off_t offset);
/* Gives a new kernel mapping what it does not inherit from the one that it replaces. */
int view_finish(const struct view *view, void *at, uint64_t len, int prot);

/* A physical run of the file, or a hole. */
struct run {
	uint64_t start, end;
	const uint8_t *memory;
};

struct run run_at(const struct ctu_fs *fs, const struct node *node, uint64_t start, uint64_t limit);

/* For the solid part, where only a view with copies may have a hole. It is not counted. */
int view_map_pages(const struct ctu_fs *fs, const struct view *view, const struct run *run);
/* Of a hole it may map only the start, and then cuts @run short; or none, and gives -ENODEV. */
int view_map_loose(struct ctu_fs *fs, struct view *view, struct run *run);
