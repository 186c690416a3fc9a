/* SPDX-License-Identifier: MIT */
/* An image while salvage.c is making it, and the step that gives it its directories. */
#pragma once

#include "mirror.h"

struct salvage {
	/* No mount: it has the layout, and a back end that fetches. It must come first. */
	struct ctu_fs fs;
	struct shared shared;
	struct mirror *mirror;
	bool replaying;
};

/* The page at @addr, which is given a blank one if it has none. NULL if memory has run out. */
static inline void *salvage_page(struct salvage *salvage, uint64_t addr)
{
	struct ctu_fs *fs = &salvage->fs;

	return space_back(fs, addr, addr + 1, CTK_ZERO) ? NULL
							: space_at(fs, align_down(addr, CTK_PAGE));
}

/* Makes a tree of sound directories out of what can be read. 0 or -ENOMEM. */
int rebuild_tree(struct salvage *salvage);
