/* SPDX-License-Identifier: MIT */
/* A mount's list of its mappings. All of this needs their lock. A change moves the views. */
#pragma once

#include "view.h"

/* The first view that meets the range, or NULL. */
struct view *mappings_find(const struct ctu_fs *fs, const void *addr, size_t len);

/* A stretch of addresses that all lie in one view, or in none. */
struct part {
	char *address;
	size_t len;
	struct view *view;
};

/* Moves on to the next part below @limit. Start with the address, and a length of 0. */
bool mappings_next_part(const struct ctu_fs *fs, struct part *part, const char *limit);

/* Has no view reach over either end of the range. */
int mappings_split(struct ctu_fs *fs, const char *addr, size_t len);

/* Makes one of neighbours that are alike, in and beside the range. */
void mappings_join(struct ctu_fs *fs, const char *addr, size_t len);

/*
 * Makes the mapping that @wanted describes by its address, range, protection and kind, and takes
 * over its reference, which has no pages yet. @flags are those of mmap that say where it goes.
 */
int mappings_add(struct ctu_fs *fs, struct view wanted, int flags, void **out);

int mappings_unmap(struct ctu_fs *fs, void *addr, size_t len);

/* Whether @addr lies inside a span of a wide view, which goes on at both sides. */
bool mappings_cut_span_at(const struct ctu_fs *fs, const char *addr);
