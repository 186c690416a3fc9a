/* SPDX-License-Identifier: MIT */
/* What an atlas holds, and first of all the use of each page. */
#pragma once

#include "paths.h"

/* What a page is for. It is added to the address that the page serves. */
enum page_use {
	PAGE_FREE,
	PAGE_SUPER,
	PAGE_LOG,
	PAGE_MAPPED,
	PAGE_TABLE, /* plus the table's level */
};

struct atlas {
	/* No mount: it has only the layout, and a back end that can resolve. It must come first. */
	struct ctu_fs fs;
	const char *bad_ctk_super, *bad_ppt, *bad_ctu_super; /* what is wrong with each, or NULL */
	uint64_t empty_table;                                /* the offset of one, or 0 */
	bool has_files;                                      /* ctU's superblock gives a layout */

	/* If set before atlas_read(), it is told of each page of ctU before that is read. */
	void (*touch)(void *context, uint64_t offset);
	void *touch_context;

	uint64_t *pages; /* by physical page */
	struct paths paths;
	uint32_t *owners; /* the inodes that have partitions, by address */
	uint64_t owner_count;
};

static inline unsigned int atlas_page_use(const struct atlas *atlas, uint64_t offset)
{
	return atlas->pages[offset / CTK_PAGE] % CTK_PAGE;
}

/* The address of a mapped page, or the first that a table maps. */
static inline uint64_t atlas_page_address(const struct atlas *atlas, uint64_t offset)
{
	return align_down(atlas->pages[offset / CTK_PAGE], CTK_PAGE);
}

/* Fills in atlas->pages, and makes atlas->fs able to resolve an address. */
void atlas_read_pages(struct atlas *atlas);
