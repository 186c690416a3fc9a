/* SPDX-License-Identifier: MIT */
/*
 * A client is an owner of resources. Each mount is one, and so is each token on its way to a new
 * process. No server watches over them: the host can tell whether a client is alive, and any mount
 * that runs short, or meets a lock, frees what the dead ones have left.
 */
#pragma once

#include "resource.h"

/* The clients' lock has no transaction, and each step under it can be taken again. */
static inline void clients_lock(struct ctu_fs *fs)
{
	fs_lock(fs, &fs->shared->clients.lock);
}

/* Returns the number of a new client, or an error. It lives while @fd's open file is open. */
int client_create(struct ctu_fs *fs, enum client_state state, int fd);

enum sweep {
	SWEEP_ALL,
	SWEEP_FOR_HEIR,     /* the program after an exec, which keeps what was bequeathed */
	SWEEP_WITHOUT_WAIT, /* a stopped process may hold a file's lock for any time */
};

/* Frees what a program that has gone left to @client. False if that would have meant a wait. */
bool client_sweep(struct ctu_fs *fs, uint32_t client, enum sweep how);

/* Closes what dead clients had open, and says whether there were any. The caller holds no inode. */
bool clients_reap(struct ctu_fs *fs);

/* The same, and also gets back all the space that their last calls had taken. */
bool clients_reclaim(struct ctu_fs *fs);

/* Whether a call that gave @result may do better now that the dead have given up their space. */
static inline bool clients_made_room(struct ctu_fs *fs, int64_t result)
{
	return (result == -ENOSPC || result == -ENFILE) && clients_reclaim(fs);
}
