/* SPDX-License-Identifier: MIT */
/* Locks that programs take on files. The inode is locked. */
#ifndef CTU_FILE_LOCK_H
#define CTU_FILE_LOCK_H

#include "item.h"

/* Drops the locks that go with a @hold: its process's, and its open file's if it is the @last. */
void file_locks_drop(struct ctu_fs *fs, const struct item *hold, bool last);

/* Frees a lock of a @holder that has gone, unless it is a process's and there is an @heir. */
void file_lock_sweep(struct ctu_fs *fs, uint32_t holder, uint32_t number, bool heir);

#endif
