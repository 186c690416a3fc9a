// SPDX-License-Identifier: MIT
/* open. Checks come in Linux's order, to give its errnos. */
#include "descriptor.h"
#include "file.h"
#include "names.h"
#include "permission.h"

static enum path_follow open_follow(int flags)
{
	if (flags & O_CREAT)
		return flags & (O_EXCL | O_NOFOLLOW) ? PATH_NEVER : PATH_NOT_SLASH;
	return flags & O_NOFOLLOW ? PATH_IF_SLASH : PATH_ALWAYS;
}

static int open_check(const struct ctu_identity *who, const struct node *node, int flags)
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
	return permission_check(who, node->inode, wanted);
}

static int open_existing(struct call *call, struct lookup *at, int flags)
{
	int err = path_missing(at);

	if (!err)
		err = path_lock_ref(call, &at->child, &at->node);
	if (!err)
		err = open_check(call->who, &at->node, flags);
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

	if ((flags & O_CREAT) && !at.child.ino && at.missing == -ENOENT)
		err = open_new(call, &at, mode);
	else
		err = open_existing(call, &at, flags);
	if (!err)
		descriptor_install(call->fs, reserved, &at.node, flags);
	return err;
}

int ctu_openat(struct ctu_fs *fs, const struct ctu_at *at, int flags, mode_t mode)
{
	struct reservation reserved;
	struct call call;
	int err;

	if (flags & O_PATH)
		flags &= O_PATH | O_DIRECTORY | O_NOFOLLOW;
	if ((flags & O_TMPFILE) == O_TMPFILE)
		return -EOPNOTSUPP;
	if ((flags & O_CREAT) && (flags & O_DIRECTORY))
		return -EINVAL;

	err = descriptor_reserve(fs, &reserved);
	if (err)
		return err;
	PATH_RETRY(&call, fs, err, open_once(&call, &reserved, at, flags, mode));
	if (err)
		descriptor_unreserve(fs, &reserved);
	return err ? err : reserved.fd;
}
