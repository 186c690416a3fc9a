/* SPDX-License-Identifier: MIT */
/*
 * Holders: the owners of items. Each mount is one, and so is each token on its way to a new
 * process. The host says which are alive, and any mount frees what the others have left.
 */
#ifndef CTU_HOLDER_H
#define CTU_HOLDER_H

#include "item.h"

#define HOLDER_LIMIT 65536U

enum holder_state {
	HOLDER_FREE,
	HOLDER_MOUNTED,
	HOLDER_OFFERED, /* a token for it is out */
};

/* Holders are named by their number, from 1. */
struct holder {
	uint16_t state;
	uint16_t generation; /* tells it from earlier ones with its number */
	uint32_t pid;
	uint32_t waits_for;   /* the holder of a process's lock that it is waiting for; or 0 */
	uint32_t waits_since; /* lock_changes then. After a change it may be waiting no more */
	uint32_t behind;      /* a file that it maps has been cut, or has gained or lost a hole */
	/* Where others find what it shows in place of holes: see host/shadow.c. */
	uint32_t shadow_pid;
	uint32_t shadow_fd;
	uint32_t shadow_ino;
};

/* Makes a holder alive in the host's eyes. Returns 0 or an error. */
typedef int holder_announce_fn(void *context, uint32_t holder);

/* Returns the number of a new holder, or an error. */
int holder_create(struct ctu_fs *fs, enum holder_state state, holder_announce_fn *announce,
		  void *context);

/* Gives @holder the listed descriptors of this mount, or all of them if @fds is NULL. */
int holder_bequeath(struct ctu_fs *fs, uint32_t holder, const int *fds, size_t count);

/* Offers this mount's own holder to the program after exec, with the listed descriptors only. */
int holder_offer_own(struct ctu_fs *fs, const int *fds, size_t count);

/* Makes an offered holder this mount's, and opens its descriptors. -ESTALE if it is not on offer.
 */
int holder_take_over(struct ctu_fs *fs, uint32_t holder, uint16_t generation);

/* Closes what dead holders had open, and says whether there were any. The caller holds no inode. */
bool holders_reap(struct ctu_fs *fs);

/* The same, and also gets back all the space that their last calls had taken. */
bool holders_reclaim(struct ctu_fs *fs);

/* Whether a call that gave @result may do better now that the dead have given up their space. */
static inline bool holders_made_room(struct ctu_fs *fs, int64_t result)
{
	return (result == -ENOSPC || result == -ENFILE) && holders_reclaim(fs);
}

#endif
