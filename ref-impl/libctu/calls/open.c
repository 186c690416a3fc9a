// SPDX-License-Identifier: MIT
/* open. Checks come in Linux's order, to give its errnos. */
#include <dirent.h>

#include "libctu/files/file.h"
#include "libctu/files/permission.h"
#include "libctu/sharing/descriptor.h"
#include "location.h"
#include "names.h"

#define UNNAMED (O_TMPFILE & ~O_DIRECTORY)

static enum path_follow open_follow(int flags)
{
	if (flags & O_CREAT)
		return flags & (O_EXCL | O_NOFOLLOW) ? PATH_NEVER : PATH_NOT_SLASH;
	return flags & O_NOFOLLOW ? PATH_IF_SLASH : PATH_ALWAYS;
}

static int open_check(const struct call *call, const struct node *node, int flags)
{
	int access = flags & O_ACCMODE;
	unsigned int wanted = (access != O_WRONLY ? MAY_READ : 0) |
			      (access != O_RDONLY || (flags & O_TRUNC) ? MAY_WRITE : 0);

	if ((flags & O_CREAT) && (flags & O_EXCL))
		return -EEXIST;
	if (node_is_dir(node) && ((flags & O_CREAT) || (wanted & MAY_WRITE)))
		return -EISDIR;
	if (!node_is_dir(node) && (flags & O_DIRECTORY))
		return -ENOTDIR;
	if (flags & O_PATH)
		return 0;
	if (S_ISLNK(node->inode->mode))
		return -ELOOP;
	if ((wanted & MAY_WRITE) && call->fs->read_only)
		return -EROFS;
	return permission_check(call->who, node->inode, wanted);
}

static int open_existing(struct call *call, struct lookup *at, int flags)
{
	int err = path_missing(at);

	if (!err)
		err = path_lock_ref(call, &at->child, &at->node);
	if (!err)
		err = open_check(call, &at->node, flags);
	if (!err && (flags & O_TRUNC))
		err = file_truncate(call, &at->node, 0);
	return err;
}

/* No other call can reach the new inode before we drop its directory's lock. */
static int open_new(struct call *call, struct lookup *at, mode_t mode)
{
	int err = path_lock(call, at, NULL);

	return err ? err : names_create(call, at, S_IFREG | (mode & 07777), NULL);
}

/*
 * O_TMPFILE: an inode with no link, which is thus freed by its last close or by recovery. If we die
 * before it has a descriptor, whoever takes its lock frees it, so that lock is taken first.
 */
static int open_unnamed(struct call *call, struct lookup *at, int flags, mode_t mode)
{
	int64_t now = fs_now(call->fs);
	struct ctu_inode fields = {
		.mode = S_IFREG | (mode & 07777), .atime = now, .mtime = now, .ctime = now};
	int err = path_missing(at);
	struct node dir;
	struct tx tx;
	uint64_t ino;

	if (!err)
		err = at->child.type == DT_DIR ? path_lock_ref(call, &at->child, &dir) : -ENOTDIR;
	if (!err)
		err = permission_check(call->who, dir.inode, MAY_WRITE | MAY_SEARCH);
	if (err)
		return err;
	if (!dir.inode->nlink)
		return -EPERM; /* As on ext4. */
	permission_inherit(call->who, dir.inode, &fields);
	call_unlock(call);

	ino = inode_lock_next_free(call);
	tx_begin(&tx, call);
	if (inode_alloc(&tx, &fields) != ino)
		tx_check(&tx, -ESTALE);
	err = tx_commit(&tx);
	if (err)
		return err;
	at->node = node_of(call->fs, ino);
	at->last = LAST_ROOT;
	shared_store(&call->fs->uses[ino].key, flags & O_EXCL ? 0 : USES_LINKABLE);
	return 0;
}

static int open_once(struct call *call, const struct reservation *reserved,
		     const struct ctu_at *path, int flags, mode_t mode)
{
	/* Unlike the other calls that take no path, this one can reopen what O_PATH opened. */
	const struct ctu_at itself = {.dir = path->dir, .path = "", .outside = path->outside};
	struct lookup at;
	int err = path->path || path->dir == CTU_ROOT
			  ? path_walk(call, path, open_follow(flags), &at)
			  : path_walk(call, &itself, PATH_MAY_BE_EMPTY, &at);

	if (err)
		return err;
	if ((flags & O_CREAT) && at.last == LAST_NAME && at.slash)
		return -EISDIR;

	if (flags & UNNAMED)
		err = call->fs->read_only ? -EROFS : open_unnamed(call, &at, flags, mode);
	else if ((flags & O_CREAT) && at.last == LAST_NAME && !at.child.ino &&
		 at.missing == -ENOENT)
		err = open_new(call, &at, mode);
	else
		err = open_existing(call, &at, flags);
	if (err)
		return err;
	location_opened(call->fs, reserved->file, &at, path->dir);
	descriptor_install(call->fs, reserved, &at.node, flags);
	return 0;
}

int ctu_openat(struct ctu_fs *fs, const struct ctu_at *at, int flags, mode_t mode)
{
	struct reservation reserved;
	int err;

	if (flags & O_PATH)
		flags &= O_PATH | O_DIRECTORY | O_NOFOLLOW;
	if ((flags & UNNAMED) && (!(flags & O_DIRECTORY) || (flags & O_ACCMODE) == O_RDONLY))
		return -EINVAL;
	if ((flags & O_CREAT) && (flags & O_DIRECTORY))
		return -EINVAL;

	err = descriptor_reserve(fs, &reserved);
	if (err)
		return err;
	err = PATH_RETRY(fs, open_once, &reserved, at, flags, mode);
	if (err)
		descriptor_unreserve(fs, &reserved);
	return err ? err : reserved.fd;
}
