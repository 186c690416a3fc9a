// SPDX-License-Identifier: MIT
#include "stores.h"
#include "ctk/hash.h"
#include "file.h"

#define CHEAP_PAGES 256U
#define MOST_PAGES 65536U
/* So that looks take a few hundredths of a program's time, however often it calls stat. */
#define PAGES_PER_MS_OF_REST 64U
#define NS_PER_MS 1000000
#define LANES 8U

static uint64_t digest_run(const uint64_t *words, uint64_t count, uint64_t seed)
{
	uint64_t lanes[LANES] = {0};

	for (uint64_t at = 0; at < count; at += LANES) {
#pragma GCC unroll 8
		for (unsigned int i = 0; i < LANES; i++) {
			uint64_t mixed =
				(lanes[i] ^ __atomic_load_n(&words[at + i], __ATOMIC_RELAXED)) *
				0x9e3779b97f4a7c15ULL;

			lanes[i] = mixed ^ mixed >> 32;
		}
	}
	return ctk_hash(lanes, sizeof(lanes), seed);
}

/* Never 0. A page of zeros counts as a hole does, and where pages lie counts for nothing. */
static uint32_t stores_digest(const struct ctu_fs *fs, uint64_t file, uint64_t start, uint64_t end)
{
	uint64_t digest = 0;

	for (uint64_t at = file + start; (at = space_seek(fs, at, file + end, true)) < file + end;
	     at += CTK_PAGE) {
		const uint64_t *page = space_at(fs, at);
		const size_t words = CTK_PAGE / sizeof(*page);

		if (page && pm_skip_zeros(page, words) < words)
			digest = digest_run(page, words, digest + (at - file));
	}
	return (uint32_t)digest | 1;
}

int stores_begin(struct call *call, const struct node *node, struct item *mapping)
{
	mapping->mapping.digest = 0;
	mapping->mapping.storing = true;
	return file_stamp(call, node);
}

/* Whether a digest of @pages is worth its time. Only one that is kept, or compared, is any use. */
static bool stores_afford_digest(const struct item *mapping, uint64_t pages, enum look look)
{
	if (look == LOOK_SYNC)
		return pages <= CHEAP_PAGES;
	return look == LOOK_UTIMENS || mapping->mapping.digest ||
	       (look == LOOK_STAT && pages <= MOST_PAGES);
}

int stores_look(struct call *call, const struct node *node, struct item *mapping, enum look look)
{
	struct ctu_fs *fs = call->fs;
	uint64_t file = node_address(node), start = mapping->mapping.start;
	uint64_t end = min64(mapping->mapping.end, align_up(node->inode->size, CTK_PAGE));
	uint32_t now, digest = 0;
	uint64_t pages;
	int err = 0;

	if (!mapping->mapping.storing || start >= end)
		return 0;
	now = fs_now(fs) / NS_PER_MS;
	if (look == LOOK_STAT && mapping->mapping.digest &&
	    mapping->mapping.next_look - now - 1 < MOST_PAGES / PAGES_PER_MS_OF_REST)
		return 0;

	pages = space_backed_pages(fs, file + start, file + end);
	if (stores_afford_digest(mapping, pages, look))
		digest = stores_digest(fs, file, start, end);
	if (!digest || digest != mapping->mapping.digest) {
		err = file_stamp(call, node);
		if (pages > MOST_PAGES && look != LOOK_UTIMENS)
			digest = 0;
	}
	mapping->mapping.digest = digest;
	mapping->mapping.next_look =
		now + (pages > CHEAP_PAGES ? min64(pages, MOST_PAGES) / PAGES_PER_MS_OF_REST : 0);
	return err;
}

void stores_look_all(struct call *call, const struct node *node, enum look look)
{
	for (struct item *item = NULL; (item = hold_next_mapping(call->fs, node->ino, item));)
		stores_look(call, node, item, look);
}

void stores_flush(const struct ctu_fs *fs, const struct node *node, const struct item *mapping,
		  uint64_t start, uint64_t end)
{
	if (fs->medium != MEDIUM_DAX || !mapping->mapping.storing)
		return;
	space_flush(fs, node_address(node) + max64(start, mapping->mapping.start),
		    node_address(node) + min64(end, mapping->mapping.pinned));
	pm_drain(); /* A call that has returned is durable. */
}
