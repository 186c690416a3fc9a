/* SPDX-License-Identifier: MIT */
/* Who may do what, by Linux's rules. User 0 has every capability, and others have none. */
#pragma once

#include "libctu/layout/fs.h"

#define MAY_SEARCH 1U
#define MAY_WRITE 2U
#define MAY_READ 4U

/* These return 0, -EACCES or -EPERM. */

int permission_check(const struct ctu_identity *who, const struct ctu_inode *inode,
		     unsigned int wanted);
int permission_to_remove(const struct ctu_identity *who, const struct ctu_inode *dir,
			 const struct ctu_inode *victim);
int permission_as_owner(const struct ctu_identity *who, const struct ctu_inode *inode);
/* An id of -1 is left as it is. */
int permission_to_chown(const struct ctu_identity *who, const struct ctu_inode *inode, uid_t uid,
			gid_t gid);

/* These return an inode's whole mode after a call, which may have lost set-id bits. */

uint64_t permission_mode_after_write(const struct ctu_identity *who, const struct ctu_inode *inode);
uint64_t permission_mode_after_chown(const struct ctu_identity *who, const struct ctu_inode *inode);
uint64_t permission_mode_after_chmod(const struct ctu_identity *who, const struct ctu_inode *inode,
				     mode_t mode);

/* Sets the owner, and adjusts the mode, of a new inode in @dir. */
void permission_inherit(const struct ctu_identity *who, const struct ctu_inode *dir,
			struct ctu_inode *inode);
