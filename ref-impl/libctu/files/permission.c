// SPDX-License-Identifier: MIT
#include "permission.h"

static bool is_root(const struct ctu_identity *who)
{
	return who->uid == 0;
}

static bool in_group(const struct ctu_identity *who, uint64_t gid)
{
	for (size_t i = 0; i < who->group_count; i++) {
		if (who->groups[i] == gid)
			return true;
	}
	return who->gid == gid;
}

static bool may_keep_setgid(const struct ctu_identity *who, uint64_t gid)
{
	return is_root(who) || in_group(who, gid);
}

int permission_check(const struct ctu_identity *who, const struct ctu_inode *inode,
		     unsigned int wanted)
{
	uint64_t granted;

	if (is_root(who))
		return 0;

	granted = inode->mode;
	if (who->uid == inode->uid)
		granted >>= 6;
	else if (in_group(who, inode->gid))
		granted >>= 3;
	return (granted & wanted) == wanted ? 0 : -EACCES;
}

int permission_as_owner(const struct ctu_identity *who, const struct ctu_inode *inode)
{
	return is_root(who) || who->uid == inode->uid ? 0 : -EPERM;
}

int permission_to_remove(const struct ctu_identity *who, const struct ctu_inode *dir,
			 const struct ctu_inode *victim)
{
	int err = permission_check(who, dir, MAY_WRITE | MAY_SEARCH);

	if (err || !(dir->mode & S_ISVTX) || !permission_as_owner(who, dir))
		return err;
	return permission_as_owner(who, victim);
}

int permission_to_chown(const struct ctu_identity *who, const struct ctu_inode *inode, uid_t uid,
			gid_t gid)
{
	if (is_root(who))
		return 0;
	if (uid != (uid_t)-1 && uid != inode->uid)
		return -EPERM;
	if (gid != (gid_t)-1 && gid != inode->gid && !in_group(who, gid))
		return -EPERM;
	/* Anyone may change nothing. */
	if (uid == (uid_t)-1 && gid == (gid_t)-1 &&
	    permission_mode_after_chown(who, inode) == inode->mode)
		return 0;
	return permission_as_owner(who, inode);
}

uint64_t permission_mode_after_chown(const struct ctu_identity *who, const struct ctu_inode *inode)
{
	uint64_t mode = inode->mode;

	if (S_ISDIR(mode))
		return mode;
	if ((mode & S_IXGRP) || !may_keep_setgid(who, inode->gid))
		mode &= ~(uint64_t)S_ISGID;
	return mode & ~(uint64_t)S_ISUID;
}

uint64_t permission_mode_after_write(const struct ctu_identity *who, const struct ctu_inode *inode)
{
	if (!(inode->mode & (S_ISUID | S_ISGID)) || is_root(who))
		return inode->mode;
	return permission_mode_after_chown(who, inode);
}

uint64_t permission_mode_after_chmod(const struct ctu_identity *who, const struct ctu_inode *inode,
				     mode_t mode)
{
	if (!may_keep_setgid(who, inode->gid))
		mode &= ~(mode_t)S_ISGID;
	return (inode->mode & S_IFMT) | (mode & 07777);
}

void permission_inherit(const struct ctu_identity *who, const struct ctu_inode *dir,
			struct ctu_inode *inode)
{
	inode->uid = who->uid;
	inode->gid = who->gid;
	if (!(dir->mode & S_ISGID))
		return;

	inode->gid = dir->gid;
	if (S_ISDIR(inode->mode))
		inode->mode |= S_ISGID;
	else if ((inode->mode & S_IXGRP) && !may_keep_setgid(who, dir->gid))
		inode->mode &= ~(uint64_t)S_ISGID;
}
