/* SPDX-License-Identifier: MIT */
/*
 * Byte-range locks and flock, as programs take them. An inode's locks are a list of resources, in
 * no order. The caller holds the inode's own lock.
 */
#pragma once

#include "resource.h"

#define LAST_BYTE ((uint64_t)INT64_MAX)

struct lock_request {
	int fd;
	int type;                  /* F_RDLCK, F_WRLCK or F_UNLCK */
	const struct flock *range; /* NULL for flock */
	bool by_process;
	bool query;
	bool waits;

	/* Set at each attempt. */
	uint32_t ino;
	uint32_t client, file; /* its owner: the file is 0 for a process */
	uint64_t first, last;

	/* Set when another lock is in the way. */
	struct flock blocker;
	uint32_t blocking_client;
	uint32_t changes;
};

/* Whether another's lock is in the way. If so, describes the one that starts first. */
bool file_locks_find_blocker(const struct ctu_fs *fs, struct lock_request *request);

/* Gives the request's owner a lock of @type on its range, in place of what it had there. */
int file_locks_apply(struct ctu_fs *fs, const struct lock_request *request, int type);

/* Drops the locks that go with a @ref: its process's, and its open file's if it is the @last. */
void file_locks_drop(struct ctu_fs *fs, const struct resource *ref, bool last);

/* Frees a lock of a @client that has gone, unless it is a process's and there is an @heir. */
void file_lock_sweep(struct ctu_fs *fs, uint32_t client, uint32_t number, bool heir);
