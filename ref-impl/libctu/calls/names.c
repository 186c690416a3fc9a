// SPDX-License-Identifier: MIT
/* mkdir, symlink, link, unlink and rmdir. Checks come in Linux's order, to give its errnos. */
#include "names.h"
#include "libctu/files/file.h"
#include "libctu/files/permission.h"
#include "location.h"

int names_create(struct call *call, struct lookup *at, mode_t mode, const char *target)
{
	int64_t now = fs_now(call->fs);
	struct ctu_inode fields = {
		.mode = mode, .nlink = 1, .atime = now, .mtime = now, .ctime = now};
	int err = permission_check(call->who, at->dir.inode, MAY_WRITE | MAY_SEARCH);
	struct tx tx;
	uint64_t ino;

	if (!err)
		err = dir_make_room(call, &at->dir, &at->name, &at->place, 1);
	if (err)
		return err;
	permission_inherit(call->who, at->dir.inode, &fields);

	tx_begin(&tx, call);
	if (target) {
		fields.size = strlen(target);
		fields.partition = file_first_page(&tx, target, fields.size);
	}
	if (S_ISDIR(mode)) {
		fields.nlink = 2;
		fields.parent = at->dir.ino;
		INODE_ADD(&tx, &at->dir, nlink, 1);
	}
	ino = inode_alloc(&tx, &fields);
	dir_insert(&tx, &at->dir, &at->name, &at->place, ino, inode_type(mode));
	inode_touch(&tx, &at->dir, now);
	err = tx_commit(&tx);
	if (err)
		return err;
	at->node = node_of(call->fs, ino);
	shared_store(&call->fs->uses[ino].key, at->name.key);
	return 0;
}

/* Walks to a name that is to be made. */
static int names_walk_new(const struct call *call, const struct ctu_at *path, bool directory,
			  struct lookup *at)
{
	int err = path_walk(call, path, PATH_NEVER, at);

	if (err)
		return err;
	/* In a directory that was removed, ".." leads nowhere, and still is no name to take. */
	if (at->child.ino || at->last != LAST_NAME)
		return -EEXIST;
	if (at->missing != -ENOENT)
		return at->missing;
	return at->slash && !directory ? -ENOENT : 0;
}

static int names_make(struct call *call, const struct ctu_at *path, mode_t mode, const char *target)
{
	struct lookup at;
	int err = names_walk_new(call, path, S_ISDIR(mode), &at);

	if (!err)
		err = path_lock(call, &at, NULL);
	return err ? err : names_create(call, &at, mode, target);
}

int ctu_mkdirat(struct ctu_fs *fs, const struct ctu_at *at, mode_t mode)
{
	return PATH_RETRY(fs, names_make, at, S_IFDIR | (mode & 01777), NULL);
}

int ctu_symlinkat(struct ctu_fs *fs, const char *target, const struct ctu_at *at)
{
	int err = path_check(target);

	return err ? err : PATH_RETRY(fs, names_make, at, S_IFLNK | 0777, target);
}

static int names_link(struct call *call, const struct ctu_at *from, const struct ctu_at *to,
		      unsigned int how)
{
	struct lookup old, new;
	uint64_t *linkable;
	struct tx tx;
	int64_t now;
	int err;

	path_not_left(to);
	err = path_walk(call, from, how, &old);
	if (!err)
		err = path_missing(&old);
	if (err)
		return err;
	err = names_walk_new(call, to, false, &new);
	err = err ? path_second_failed(call, &old, err) : path_lock(call, &old, &new);
	if (!err)
		err = permission_check(call->who, new.dir.inode, MAY_WRITE | MAY_SEARCH);
	if (err)
		return err;
	if (node_is_dir(&old.node))
		return -EPERM;
	linkable = &call->fs->uses[old.node.ino].key;
	if (!old.node.inode->nlink && !(shared_load(linkable) & USES_LINKABLE))
		return -ENOENT;
	if (old.node.inode->nlink == CTU_LINK_MAX)
		return -EMLINK;
	err = dir_make_room(call, &new.dir, &new.name, &new.place, 0);
	if (err)
		return err;

	now = fs_now(call->fs);
	tx_begin(&tx, call);
	dir_insert(&tx, &new.dir, &new.name, &new.place, old.node.ino, old.child.type);
	inode_touch(&tx, &new.dir, now);
	INODE_ADD(&tx, &old.node, nlink, 1);
	INODE_SET(&tx, &old.node, ctime, now);
	err = tx_commit(&tx);
	if (!err)
		shared_store(linkable, shared_load(linkable) & ~USES_LINKABLE);
	return err;
}

int ctu_linkat(struct ctu_fs *fs, const struct ctu_at *from, const struct ctu_at *to, int flags)
{
	unsigned int how = (flags & AT_SYMLINK_FOLLOW ? PATH_ALWAYS : PATH_IF_SLASH) |
			   (flags & AT_EMPTY_PATH ? PATH_MAY_BE_EMPTY : 0);

	if (flags & ~(AT_SYMLINK_FOLLOW | AT_EMPTY_PATH))
		return -EINVAL;
	return PATH_RETRY(fs, names_link, from, to, how);
}

int names_may_remove(const struct ctu_identity *who, const struct lookup *at, bool directory)
{
	int err = permission_to_remove(who, at->dir.inode, at->node.inode);

	if (err || node_is_dir(&at->node) == directory)
		return err;
	return directory ? -ENOTDIR : -EISDIR;
}

void names_drop_link(struct tx *tx, const struct lookup *at, int64_t now)
{
	const struct node *node = &at->node;
	uint64_t nlink = node_is_dir(node) ? 0 : node->inode->nlink - 1;

	if (node_is_dir(node))
		INODE_ADD(tx, &at->dir, nlink, -1);
	if (!nlink && !inode_is_open(tx->fs, node->ino)) {
		inode_free(tx, node);
		return;
	}
	INODE_SET(tx, node, nlink, nlink);
	INODE_SET(tx, node, ctime, now);
}

/* What unlink or rmdir says of a path that does not end in a plain name. */
static int names_odd_ending(const struct lookup *at, bool directory)
{
	static const int rmdir_errors[] = {
		[LAST_NAME] = 0,
		[LAST_DOT] = -EINVAL,
		[LAST_DOTDOT] = -ENOTEMPTY,
		[LAST_ROOT] = -EBUSY,
	};

	if (directory)
		return rmdir_errors[at->last];
	if (at->last == LAST_NAME && !at->slash)
		return 0;
	return at->last == LAST_NAME && path_missing(at) ? path_missing(at) : -EISDIR;
}

static int names_remove(struct call *call, const struct ctu_at *path, bool directory)
{
	struct lookup at;
	struct tx tx;
	int64_t now;
	int err = path_walk(call, path, PATH_NEVER, &at);

	if (!err)
		err = names_odd_ending(&at, directory);
	if (!err)
		err = at.child.ino ? path_lock(call, &at, NULL) : at.missing;
	if (!err)
		err = names_may_remove(call->who, &at, directory);
	if (err)
		return err;
	if (at.node.inode->entries)
		return -ENOTEMPTY;

	now = fs_now(call->fs);
	tx_begin(&tx, call);
	dir_remove(&tx, &at.dir, &at.place);
	inode_touch(&tx, &at.dir, now);
	names_drop_link(&tx, &at, now);
	err = tx_commit(&tx);
	if (!err)
		location_moved(call->fs, &at, NULL);
	return err;
}

int ctu_unlinkat(struct ctu_fs *fs, const struct ctu_at *at, int flags)
{
	if (flags & ~AT_REMOVEDIR)
		return -EINVAL;
	return PATH_RETRY(fs, names_remove, at, flags & AT_REMOVEDIR);
}
