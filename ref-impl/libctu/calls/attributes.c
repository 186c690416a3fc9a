// SPDX-License-Identifier: MIT
/* The calls that read and change what an inode says of its file. */
#include <sys/statvfs.h>
#include <unistd.h>

#include "libctu/files/permission.h"
#include "libctu/sharing/client.h"
#include "libctu/sharing/descriptor.h"
#include "libctu/sharing/stores.h"
#include "path.h"

#define NS_PER_SECOND 1000000000LL

static struct timespec time_to_timespec(int64_t ns)
{
	int64_t rest = ns % NS_PER_SECOND;

	return (struct timespec){ns / NS_PER_SECOND - (rest < 0),
				 rest < 0 ? rest + NS_PER_SECOND : rest};
}

/* Like Linux, a time out of range becomes the nearest whole second in range. */
static int64_t time_from_timespec(const struct timespec *time, int64_t now)
{
	const int64_t limit = INT64_MAX / NS_PER_SECOND;

	if (time->tv_nsec == UTIME_NOW)
		return now;
	if (time->tv_sec >= limit)
		return limit * NS_PER_SECOND;
	if (time->tv_sec <= -limit)
		return -limit * NS_PER_SECOND;
	return time->tv_sec * NS_PER_SECOND + time->tv_nsec;
}

static bool time_valid(const struct timespec *time)
{
	return time->tv_nsec == UTIME_NOW || time->tv_nsec == UTIME_OMIT ||
	       (time->tv_nsec >= 0 && time->tv_nsec < NS_PER_SECOND);
}

static void stat_fill(struct call *call, const struct node *node, struct stat *out)
{
	const struct ctu_inode *inode = node->inode;
	uint64_t pages =
		space_backed_pages(call->fs, node_address(node), partition_end(inode->partition));

	/* Pages under a lost table cannot be counted, and tar would take the file for one hole. */
	if (call->fs->read_only)
		pages = align_up(inode->size, CTK_PAGE) / CTK_PAGE;
	stores_look_all(call, node, LOOK_STAT);
	memset(out, 0, sizeof(*out));
	out->st_ino = node->ino;
	out->st_mode = inode->mode;
	out->st_nlink = inode->nlink;
	out->st_uid = inode->uid;
	out->st_gid = inode->gid;
	out->st_size = (off_t)inode->size;
	out->st_blksize = CTK_PAGE;
	out->st_blocks = (blkcnt_t)(pages * (CTK_PAGE / 512));
	out->st_atim = time_to_timespec(inode->atime);
	out->st_mtim = time_to_timespec(inode->mtime);
	out->st_ctim = time_to_timespec(inode->ctime);
}

static int stat_once(struct call *call, const struct ctu_at *at, int flags, struct stat *out)
{
	struct node node;
	int err = path_lock_node(call, at, path_how(flags), &node);

	if (!err)
		stat_fill(call, &node, out);
	return err;
}

int ctu_fstatat(struct ctu_fs *fs, const struct ctu_at *at, struct stat *out, int flags)
{
	if (flags & ~(PATH_AT_FLAGS | AT_NO_AUTOMOUNT))
		return -EINVAL;
	return PATH_RETRY(fs, stat_once, at, flags, out);
}

static int access_once(struct call *call, const struct ctu_at *at, int mode, int flags,
		       const struct ctu_identity *who)
{
	struct node node;
	int err;

	call->who = who ? who : call->who;
	err = path_lock_node(call, at, path_how(flags), &node);
	if (err)
		return err;
	if ((mode & W_OK) && call->fs->read_only)
		return -EROFS;
	/* Not even user 0 may run a file that nobody may. */
	if ((mode & X_OK) && !node_is_dir(&node) && !(node.inode->mode & 0111))
		return -EACCES;
	return permission_check(call->who, node.inode, mode);
}

int ctu_faccessat(struct ctu_fs *fs, const struct ctu_at *at, int mode, int flags,
		  const struct ctu_identity *who)
{
	static_assert(R_OK == MAY_READ && W_OK == MAY_WRITE && X_OK == MAY_SEARCH, "same bits");
	if ((mode & ~(R_OK | W_OK | X_OK)) || (flags & ~(PATH_AT_FLAGS | AT_EACCESS)))
		return -EINVAL;
	return PATH_RETRY(fs, access_once, at, mode, flags, who);
}

int ctu_fstat(struct ctu_fs *fs, int fd, struct stat *out)
{
	struct call call;
	const struct descriptor *file = descriptor_lock_any(&call, fs, fd);

	if (!file)
		return -EBADF;
	stat_fill(&call, &file->node, out);
	call_unlock(&call);
	return 0;
}

int ctu_locate(struct ctu_fs *fs, int fd, off_t offset, struct ctu_place *out)
{
	struct call call;
	const struct descriptor *file = descriptor_lock(&call, fs, fd);
	const uint8_t *memory = NULL;
	uint64_t partition;

	if (!file)
		return -EBADF;

	partition = file->node.inode->partition;
	out->level = partition ? (int)partition_level(partition) : -1;
	out->address = partition_address(partition) + offset;
	if ((uint64_t)offset < partition_size(partition))
		memory = ctk_resolve(&fs->ctk, out->address, &(uint64_t){1});
	out->physical = memory ? memory - fs->ctk.image : -1;
	call_unlock(&call);
	return 0;
}

static ssize_t readlink_once(struct call *call, const struct ctu_at *at, char *buf, size_t len)
{
	struct node node;
	int err = path_lock_node(
		call, at, PATH_IF_SLASH | (at->dir == CTU_ROOT ? 0 : PATH_MAY_BE_EMPTY), &node);

	if (err)
		return err;
	if (!S_ISLNK(node.inode->mode))
		return *at->path ? -EINVAL : -ENOENT;

	len = min64(len, node.inode->size);
	if (space_read(call->fs, node_address(&node), buf, len))
		return (ssize_t)len;
	return bad_read(call->fs, node_address(&node), buf, len) == len ? (ssize_t)len : -EIO;
}

ssize_t ctu_readlinkat(struct ctu_fs *fs, const struct ctu_at *at, char *buf, size_t len)
{
	if (!len)
		return -EINVAL;
	return PATH_RETRY(fs, readlink_once, at, buf, len);
}

/* Commits a change of mode or owner. */
static int access_commit(struct tx *tx, const struct node *node)
{
	int err;

	INODE_SET(tx, node, ctime, fs_now(tx->fs));
	err = tx_commit(tx);
	if (!err && node_is_dir(node))
		routes_expire(tx->fs);
	return err;
}

static int chmod_once(struct call *call, const struct ctu_at *at, mode_t mode, int flags)
{
	struct node node;
	struct tx tx;
	int err = path_lock_node(call, at, path_how(flags), &node);

	if (!err)
		err = S_ISLNK(node.inode->mode) ? -EOPNOTSUPP
						: permission_as_owner(call->who, node.inode);
	if (err)
		return err;

	tx_begin(&tx, call);
	INODE_SET(&tx, &node, mode, permission_mode_after_chmod(call->who, node.inode, mode));
	return access_commit(&tx, &node);
}

int ctu_fchmodat(struct ctu_fs *fs, const struct ctu_at *at, mode_t mode, int flags)
{
	if (flags & ~PATH_AT_FLAGS)
		return -EINVAL;
	return PATH_RETRY(fs, chmod_once, at, mode, flags);
}

static int chown_once(struct call *call, const struct ctu_at *at, uid_t uid, gid_t gid, int flags)
{
	struct node node;
	struct tx tx;
	int err = path_lock_node(call, at, path_how(flags), &node);

	if (!err)
		err = permission_to_chown(call->who, node.inode, uid, gid);
	if (err)
		return err;

	tx_begin(&tx, call);
	if (uid != (uid_t)-1)
		INODE_SET(&tx, &node, uid, uid);
	if (gid != (gid_t)-1)
		INODE_SET(&tx, &node, gid, gid);
	INODE_SET(&tx, &node, mode, permission_mode_after_chown(call->who, node.inode));
	return access_commit(&tx, &node);
}

int ctu_fchownat(struct ctu_fs *fs, const struct ctu_at *at, uid_t uid, gid_t gid, int flags)
{
	if (flags & ~PATH_AT_FLAGS)
		return -EINVAL;
	return PATH_RETRY(fs, chown_once, at, uid, gid, flags);
}

static int utimens_once(struct call *call, const struct ctu_at *at, const struct timespec times[2],
			int flags)
{
	struct node node;
	struct tx tx;
	int64_t now;
	int err = path_lock_node(call, at, path_how(flags), &node);

	if (err)
		return err;
	if (!time_valid(&times[0]) || !time_valid(&times[1]))
		return -EINVAL;
	err = permission_as_owner(call->who, node.inode);
	/* Whoever may write a file may set both its times to now. */
	if (err && times[0].tv_nsec == UTIME_NOW && times[1].tv_nsec == UTIME_NOW)
		err = permission_check(call->who, node.inode, MAY_WRITE);
	if (err)
		return err;

	stores_look_all(call, &node, LOOK_UTIMENS);
	now = fs_now(call->fs);
	tx_begin(&tx, call);
	if (times[0].tv_nsec != UTIME_OMIT)
		INODE_SET(&tx, &node, atime, time_from_timespec(&times[0], now));
	if (times[1].tv_nsec != UTIME_OMIT)
		INODE_SET(&tx, &node, mtime, time_from_timespec(&times[1], now));
	INODE_SET(&tx, &node, ctime, now);
	return tx_commit(&tx);
}

int ctu_utimensat(struct ctu_fs *fs, const struct ctu_at *at, const struct timespec times[2],
		  int flags)
{
	static const struct timespec both_now[2] = {{.tv_nsec = UTIME_NOW}, {.tv_nsec = UTIME_NOW}};

	if (!times)
		times = both_now;
	if (times[0].tv_nsec == UTIME_OMIT && times[1].tv_nsec == UTIME_OMIT)
		return 0;
	if (flags & ~PATH_AT_FLAGS)
		return -EINVAL;
	return PATH_RETRY(fs, utimens_once, at, times, flags);
}

int ctu_statfs(struct ctu_fs *fs, struct statfs *out)
{
	struct call call;

	clients_reclaim(fs);
	memset(out, 0, sizeof(*out));
	out->f_type = CTU_STATFS_MAGIC;
	out->f_bsize = CTK_PAGE;
	out->f_frsize = CTK_PAGE;
	out->f_namelen = CTU_NAME_MAX;
	out->f_flags = fs->read_only ? ST_RDONLY : 0;
	out->f_blocks = fs->pages;
	out->f_files = fs->inodes - 1;

	call_begin(&call, fs);
	call_lock(&call, &fs->shared->allocator);
	out->f_ffree = out->f_files - fs->shared->inodes_used;
	out->f_bfree = fs->backend->free_pages(fs);
	call_unlock(&call);
	out->f_bavail = out->f_bfree - min64(out->f_bfree, CTK_RESERVE);
	return 0;
}
