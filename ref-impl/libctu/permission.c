// SPDX-License-Identifier: MIT
#include "permission.h"

static bool is_root(const struct ctu_fs *fs)
{
	return fs->identity.uid == 0;
}

static bool in_group(const struct ctu_fs *fs, uint64_t gid)
{
	for (size_t i = 0; i < fs->identity.group_count; i++) {
		if (fs->identity.groups[i] == gid)
			return true;
	}
	return fs->identity.gid == gid;
}

static bool may_keep_setgid(const struct ctu_fs *fs, uint64_t gid)
{
	return is_root(fs) || in_group(fs, gid);
}

int permission_check(const struct ctu_fs *fs, const struct ctu_inode *inode, unsigned int wanted)
{
	uint64_t granted;

	if (is_root(fs))
		return 0;

	granted = inode->mode;
	if (fs->identity.uid == inode->uid)
		granted >>= 6;
	else if (in_group(fs, inode->gid))
		granted >>= 3;
	return (granted & wanted) == wanted ? 0 : -EACCES;
}

int permission_as_owner(const struct ctu_fs *fs, const struct ctu_inode *inode)
{
	return is_root(fs) || fs->identity.uid == inode->uid ? 0 : -EPERM;
}

int permission_to_remove(const struct ctu_fs *fs, const struct ctu_inode *dir,
			 const struct ctu_inode *victim)
{
	int err = permission_check(fs, dir, MAY_WRITE | MAY_SEARCH);

	if (err || !(dir->mode & S_ISVTX) || !permission_as_owner(fs, dir))
		return err;
	return permission_as_owner(fs, victim);
}

int permission_to_chown(const struct ctu_fs *fs, const struct ctu_inode *inode, uid_t uid,
			gid_t gid)
{
	if (is_root(fs))
		return 0;
	if (uid != (uid_t)-1 && uid != inode->uid)
		return -EPERM;
	if (gid != (gid_t)-1 && gid != inode->gid && !in_group(fs, gid))
		return -EPERM;
	/* Anyone may change nothing. */
	if (uid == (uid_t)-1 && gid == (gid_t)-1 &&
	    permission_mode_after_chown(fs, inode) == inode->mode)
		return 0;
	return permission_as_owner(fs, inode);
}

uint64_t permission_mode_after_chown(const struct ctu_fs *fs, const struct ctu_inode *inode)
{
	uint64_t mode = inode->mode;

	if (S_ISDIR(mode))
		return mode;
	if ((mode & S_IXGRP) || !may_keep_setgid(fs, inode->gid))
		mode &= ~(uint64_t)S_ISGID;
	return mode & ~(uint64_t)S_ISUID;
}

uint64_t permission_mode_after_write(const struct ctu_fs *fs, const struct ctu_inode *inode)
{
	if (!(inode->mode & (S_ISUID | S_ISGID)) || is_root(fs))
		return inode->mode;
	return permission_mode_after_chown(fs, inode);
}

uint64_t permission_mode_after_chmod(const struct ctu_fs *fs, const struct ctu_inode *inode,
				     mode_t mode)
{
	if (!may_keep_setgid(fs, inode->gid))
		mode &= ~(mode_t)S_ISGID;
	return (inode->mode & S_IFMT) | (mode & 07777);
}

void permission_inherit(const struct ctu_fs *fs, const struct ctu_inode *dir,
			struct ctu_inode *inode)
{
	inode->uid = fs->identity.uid;
	inode->gid = fs->identity.gid;
	if (!(dir->mode & S_ISGID))
		return;

	inode->gid = dir->gid;
	if (S_ISDIR(inode->mode))
		inode->mode |= S_ISGID;
	else if ((inode->mode & S_IXGRP) && !may_keep_setgid(fs, dir->gid))
		inode->mode &= ~(uint64_t)S_ISGID;
}
