/* SPDX-License-Identifier: MIT */
/*
 * The seam between ctU and ctK: all that the file system knows of its virtual range. The calls
 * mean what ctk.h says of those with the same names, and any thread may make them at any time.
 */
#pragma once

#include "ctk/ctk.h"

struct ctu_fs;

struct backend {
	/* Gives the back end its part of the shared state. The @first mount also recovers ctk. */
	int (*attach)(struct ctu_fs *fs, void *state, bool first);
	void *(*resolve)(const struct ctu_fs *fs, uint64_t addr, uint64_t *len);
	int (*back)(struct ctu_fs *fs, uint64_t addr, uint64_t pages, unsigned int flags);
	int (*release)(struct ctu_fs *fs, uint64_t addr, uint64_t pages);
	int (*pswap)(struct ctu_fs *fs, const struct ctk_swap *swaps, unsigned int count,
		     uint64_t flag, unsigned int flags);
	uint64_t (*free_pages)(struct ctu_fs *fs);
	void (*retire)(struct ctu_fs *fs, uint64_t page);
	/* Returns once a call that a dead process began has been finished or discarded. */
	void (*settle)(struct ctu_fs *fs);
	/* Sets *@why when it gives -EUCLEAN. */
	int (*check)(struct ctu_fs *fs, const char **why);
};

/* The embedded back end: ctk runs in this process, on a mapping of the whole image. */

/* Checks the superblock, and gives the bytes of shared memory that the back end needs. */
int embedded_open(struct ctu_fs *fs, void *image, uint64_t size, size_t *state_size);
