/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* ctk's bytes on the medium, all little-endian. docs/format.md describes them. */
#ifndef CTK_FORMAT_H
#define CTK_FORMAT_H

#include "ctk.h"

#define CTK_MAGIC "ctFS\r\n\032\n"
#define CTK_VERSION 1U
#define CTK_MIN_TOP_LEVEL 9U
#define CTK_MAX_TOP_LEVEL 11U

/* The superblock and these two come first. All other pages are handed out by the allocator. */
#define CTK_LOG_AT (1 * CTK_PAGE)
#define CTK_ROOT_AT (2 * CTK_PAGE)
#define CTK_FIXED_PAGES 3U

/* Written once, by mkfs. Magic, version and checksum keep their places in every version. */
struct ctk_super {
	uint8_t magic[8];
	uint32_t version;
	uint32_t top_level;
	uint64_t pages;
	uint8_t uuid[CTK_UUID_SIZE];
	uint64_t compat_features;   /* an unknown bit may be ignored */
	uint64_t incompat_features; /* an unknown bit refuses the image */
	uint64_t reserved[8];
	uint64_t checksum; /* ctk_hash() of the bytes before it, with seed 0 */
};
static_assert(sizeof(struct ctk_super) == 128, "format");
static_assert(offsetof(struct ctk_super, checksum) == 120, "format");

/* The PPT's levels, by Linux's names. A table is one page of entries. */
enum {
	PPT_PTE,
	PPT_PMD,
	PPT_PUD,
	PPT_PGD,
};
#define PPT_ENTRIES 512U

/* An entry is 0, or a page's offset in the image with these bits. */
#define PPT_PRESENT 1ULL
#define PPT_HUGE 2ULL /* in a PMD: 2 MiB of data, not a table */

#define CTK_LOG_WORDS 502U

struct ctk_log_part {
	uint64_t next; /* the next log page's offset in the image, or 0 */
	uint64_t used; /* words of the body */
	uint64_t body[CTK_LOG_WORDS];
};

/* The page at CTK_LOG_AT, and each page chained to it. */
struct ctk_log_page {
	/* First page only. 0 when idle; else the chain's checksum, with bit 0 set. */
	uint64_t commit;
	uint64_t reserved[7];
	struct ctk_log_part part;
};
static_assert(sizeof(struct ctk_log_page) == CTK_PAGE, "format");
static_assert(offsetof(struct ctk_log_page, part) == 64, "the commit word has its own line");

/*
 * A record in the body is one word, which names a run of words in the image, and then their new
 * values. With CTK_RECORD_CLEAR the values are zeros, and are left out.
 */
#define CTK_RECORD_OFFSET_MASK ((1ULL << 48) - 1)
#define CTK_RECORD_COUNT_SHIFT 48
#define CTK_RECORD_CLEAR (1ULL << 63)

#endif
