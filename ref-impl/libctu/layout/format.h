/* SPDX-License-Identifier: MIT */
/*
 * ctU's bytes on the medium, all little-endian. docs/format.md describes them.
 *
 * ctU lives wholly in ctk's virtual range: every address here is a virtual one. The lower half is
 * the metadata partition and the upper half the data partition.
 */
#pragma once

#include "ctk/ctk.h"

#define CTU_MAGIC "ctU\0\0\0\0\0"

/* Incompatible features. One is set when it is first used, so other images stay as they were. */
#define CTU_FEATURE_KEPT 1ULL /* an inode may keep pages past its end */
#define CTU_FEATURES CTU_FEATURE_KEPT

/* At address 0. */
struct ctu_super {
	uint8_t magic[8];
	uint64_t compat_features;   /* an unknown bit may be ignored */
	uint64_t incompat_features; /* an unknown bit refuses the image */
	uint64_t hash_seed;         /* for names */
	uint64_t inodes;            /* a multiple of 64 */
	uint64_t slots;
	uint64_t reserved[9];
	uint64_t checksum; /* ctk_hash() of the bytes before it, with seed 0 */
	uint64_t
		mounted; /* 1 from the first mount to the last unmount: recover if it is found so */
};
static_assert(offsetof(struct ctu_super, checksum) == 120, "format");
static_assert(sizeof(struct ctu_super) == 136, "format");

/* ---- The redo log: one slot for each call that is running ---- */

#define CTU_MAX_SLOTS 64U
#define CTU_SLOT_RECORDS 128U
#define CTU_SLOT_DATA (3 * CTK_PAGE)

enum ctu_record_kind {
	CTU_RECORD_SET = 1, /* the word at the address becomes the value */
	CTU_RECORD_RELEASE, /* as many pages as the value says become a hole */
	CTU_RECORD_COPY,    /* the value is a length; chains to a CTU_RECORD_SOURCE that follows */
	CTU_RECORD_SOURCE,  /* where the bytes lie: in the slot's data, or its staging partition */
};
#define CTU_RECORD_KIND_SHIFT 56

struct ctu_record {
	uint64_t target; /* an address, with the kind in its top byte */
	uint64_t value;
};

struct ctu_log {
	uint64_t checksum; /* ctk_hash() of the records, with their count as the seed */
	uint64_t count;
	struct ctu_record records[CTU_SLOT_RECORDS];
};

struct ctu_slot {
	uint64_t committed; /* 0 or 1. pswap's flag, when the transaction has a swap */
	uint64_t reserved[7];
	struct ctu_log log;
	/* CTU_SLOT_DATA bytes of data start at the next page. */
};
static_assert(offsetof(struct ctu_slot, log) == 64, "the commit word has its own line");
static_assert(sizeof(struct ctu_slot) == 2128, "format");

#define CTU_SLOT_SIZE (CTK_PAGE + CTU_SLOT_DATA)
#define CTU_SLOTS_AT CTK_PAGE

/* Each slot has a staging partition for good. It has pages only during a call. */
#define CTU_STAGING_AT (256ULL << 30)
#define CTU_STAGING_SIZE (4ULL << 30)
#define CTU_METADATA_END (CTU_STAGING_AT + CTU_MAX_SLOTS * CTU_STAGING_SIZE)

/* ---- Inodes. The bitmap follows the slots, and the table follows the bitmap ---- */

#define CTU_ROOT_INO 1U /* inode 0 does not exist, and its bit is set */
#define CTU_MAX_INODES (1ULL << 30)

/* Every field is a word, so that the log can set it alone. */
struct ctu_inode {
	uint64_t size;
	uint64_t partition; /* its address plus its level, or 0 for none */
	int64_t mtime;      /* times are nanoseconds since 1970 */
	int64_t ctime;
	uint64_t mode;  /* as st_mode */
	uint64_t nlink; /* 0: unlinked while open, so recovery frees it */
	uint64_t uid;
	uint64_t gid;
	int64_t atime;
	uint64_t parent;  /* directories only */
	uint64_t entries; /* directories only */
	uint64_t kept;    /* pages up to here stay, though they lie past the end; or 0 */
	uint64_t reserved[4];
};
static_assert(sizeof(struct ctu_inode) == 128, "format");
static_assert(offsetof(struct ctu_inode, atime) == 64, "a write touches the first line only");

#define CTU_INODES_PER_PAGE (CTK_PAGE / sizeof(struct ctu_inode))

/* ---- Partitions ---- */

#define CTU_BITMAP_LEVEL 3U /* an L3 is split by a bitmap, all into L0, L1 or L2 */

/*
 * The first page of a partition in the Partitioned state. Its first child starts on the same page,
 * so that one is Partitioned too, and so on down to L3: the page holds a header for each.
 */
struct ctu_header_page {
	uint64_t split; /* L3: the level of its children plus 1, or 0 while it has none */
	uint64_t reserved[7];
	uint64_t bitmap[8];   /* L3: the Allocated children; never child 0, which holds this page */
	uint64_t children[8]; /* L4 and up, from index 0: a state byte for each of eight children */
};
static_assert(offsetof(struct ctu_header_page, children) == 128, "format");

/* A child's state byte. */
#define CTU_EMPTY 0x00U
#define CTU_ALLOCATED 0x01U
#define CTU_PARTITIONED 0x80U /* with the two fields below */
/* The availability level: the highest of any Empty partition inside, from L3 up; or 0. */
#define CTU_AVAILABILITY 0x0fU
/* Bit 4 + n: some L3 inside has room for a child of level n. */
#define CTU_ROOM_FOR(level) (0x10U << (level))
#define CTU_ROOM_ANY 0x70U

/* ---- Directories: a sparse array of one-page buckets ---- */

#define CTU_BUCKET_CELLS 64U
#define CTU_CELL_SIZE 64U
#define CTU_MAX_DEPTH 24U

/* Cell 0 is a byte for each cell: for itself the bucket's depth plus 1, for the others a tag. */
#define CTU_TAG_FREE 0U
#define CTU_TAG_MORE 1U /* the rest of a long name. Higher tags start an entry */

struct ctu_bucket {
	uint8_t tags[CTU_BUCKET_CELLS];
	uint8_t cells[CTU_BUCKET_CELLS - 1][CTU_CELL_SIZE];
};
static_assert(sizeof(struct ctu_bucket) == CTK_PAGE, "format");

/* A key is 56 bits of the name's hash, then 6 that tell names with the same hash apart. */
#define CTU_KEY_BITS 62U
#define CTU_KEY_TIE_BITS 6U

struct ctu_entry {
	uint64_t key;
	uint32_t ino;
	uint8_t type; /* as d_type */
	uint8_t len;
	uint16_t reserved;
	char name[]; /* no NUL; runs on into the next cells */
};
static_assert(sizeof(struct ctu_entry) == 16, "format");
