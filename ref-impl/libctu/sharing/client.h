/* SPDX-License-Identifier: MIT */
/*
 * A client is an owner of resources. Each mount is one, and so is each token on its way to a new
 * process. No server watches over them: the host can tell whether a client is alive, and any mount
 * that runs short, or meets a lock, frees what the dead ones have left.
 */
#ifndef CTU_CLIENT_H
#define CTU_CLIENT_H

#include "resource.h"

/* The clients' lock has no transaction, and each step under it can be taken again. */
static inline void clients_lock(struct ctu_fs *fs)
{
	fs->env.lock(fs->env.context, &fs->shared->clients.lock);
}

/* Makes a client alive in the host's eyes. Returns 0 or an error. */
typedef int client_announce_fn(void *context, uint32_t client);

/* Returns the number of a new client, or an error. */
int client_create(struct ctu_fs *fs, enum client_state state, client_announce_fn *announce,
		  void *context);

/* Frees what the program before an exec left, but for what it bequeathed. */
void client_sweep_for_heir(struct ctu_fs *fs, uint32_t client);

/* Closes what dead clients had open, and says whether there were any. The caller holds no inode. */
bool clients_reap(struct ctu_fs *fs);

/* The same, and also gets back all the space that their last calls had taken. */
bool clients_reclaim(struct ctu_fs *fs);

/* Whether a call that gave @result may do better now that the dead have given up their space. */
static inline bool clients_made_room(struct ctu_fs *fs, int64_t result)
{
	return (result == -ENOSPC || result == -ENFILE) && clients_reclaim(fs);
}

#endif
