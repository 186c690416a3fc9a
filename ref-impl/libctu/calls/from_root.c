// SPDX-License-Identifier: MIT
/* The calls of ctu.h that take paths, as their forms in ctu_posix.h. */
#include "path.h"

int ctu_open(struct ctu_fs *fs, const char *path, int flags, mode_t mode)
{
	return ctu_openat(fs, FROM_ROOT(path), flags, mode);
}

int ctu_stat(struct ctu_fs *fs, const char *path, struct stat *out)
{
	return ctu_fstatat(fs, FROM_ROOT(path), out, 0);
}

int ctu_lstat(struct ctu_fs *fs, const char *path, struct stat *out)
{
	return ctu_fstatat(fs, FROM_ROOT(path), out, AT_SYMLINK_NOFOLLOW);
}

int ctu_truncate(struct ctu_fs *fs, const char *path, off_t size)
{
	return ctu_truncateat(fs, FROM_ROOT(path), size);
}

int ctu_mkdir(struct ctu_fs *fs, const char *path, mode_t mode)
{
	return ctu_mkdirat(fs, FROM_ROOT(path), mode);
}

int ctu_rmdir(struct ctu_fs *fs, const char *path)
{
	return ctu_unlinkat(fs, FROM_ROOT(path), AT_REMOVEDIR);
}

int ctu_link(struct ctu_fs *fs, const char *old_path, const char *new_path)
{
	return ctu_linkat(fs, FROM_ROOT(old_path), FROM_ROOT(new_path), 0);
}

int ctu_symlink(struct ctu_fs *fs, const char *target, const char *path)
{
	return ctu_symlinkat(fs, target, FROM_ROOT(path));
}

ssize_t ctu_readlink(struct ctu_fs *fs, const char *path, char *buf, size_t len)
{
	return ctu_readlinkat(fs, FROM_ROOT(path), buf, len);
}

int ctu_unlink(struct ctu_fs *fs, const char *path)
{
	return ctu_unlinkat(fs, FROM_ROOT(path), 0);
}

int ctu_rename(struct ctu_fs *fs, const char *old_path, const char *new_path)
{
	return ctu_renameat(fs, FROM_ROOT(old_path), FROM_ROOT(new_path), 0);
}

int ctu_chmod(struct ctu_fs *fs, const char *path, mode_t mode)
{
	return ctu_fchmodat(fs, FROM_ROOT(path), mode, 0);
}

int ctu_chown(struct ctu_fs *fs, const char *path, uid_t uid, gid_t gid)
{
	return ctu_fchownat(fs, FROM_ROOT(path), uid, gid, 0);
}

int ctu_utimens(struct ctu_fs *fs, const char *path, const struct timespec times[2])
{
	return ctu_utimensat(fs, FROM_ROOT(path), times, 0);
}
