/* SPDX-License-Identifier: MIT */
/* fsck's state, and its passes. They read the image and trust none of it. */
#pragma once

#include "libctu/atlas/paths.h"

/* What is known of an inode. */
struct tally {
	uint32_t links; /* names, "." and ".." found for it */
	uint8_t type;   /* 0 if it is free, or too damaged to follow */
};

struct check {
	struct ctu_fs *fs;
	ctu_problem_fn *report;
	void *context;
	struct ctu_census *census;

	uint64_t owned_pages; /* backed pages whose owner has been found */

	/* The Allocated partitions by address, each with CHECK_CLAIMED once a file has it. */
	uint64_t *partitions;
	uint64_t partition_count, partition_room;
	bool out_of_memory;

	struct tally *tallies;
	uint64_t inode_end; /* past the last inode in use */
	uint32_t *queue;    /* directories that the tree has led to */
	uint64_t queued;

	struct paths paths; /* read at the first problem that names a file */
};

#define CHECK_CLAIMED (1ULL << 63)

__attribute__((format(printf, 2, 3))) void check_problem(struct check *check, const char *format,
							 ...);

/* How a problem names a file: "7 (/a/b)", or "7" if no path leads to it. */
struct label {
	char text[200];
};

/* For an @entry of that directory it is only " (/a/b/name)", or nothing. */
struct label check_label(struct check *check, uint64_t ino, const struct ctu_entry *entry);

#define CHECK_FILE(check, ino) check_label(check, ino, NULL).text

/* partitions.c */

/* Checks every header, and lists the Allocated partitions. 0 or -ENOMEM. */
int check_partitions(struct check *check);
void check_claim_partition(struct check *check, const struct node *node);
void check_partitions_claimed(struct check *check);

/* tree.c. Goes through every directory that the root leads to, and counts links. */
void check_tree(struct check *check);
