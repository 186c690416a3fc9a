// SPDX-License-Identifier: MIT
/* rename: one transaction over up to four inodes. Checks come in Linux's order. */
#include <stdio.h>

#include "libctu/files/permission.h"
#include "location.h"
#include "names.h"

/* Whether @dir is @ancestor or lies below it. The rename lock keeps every parent still. */
static bool rename_is_within(const struct ctu_fs *fs, uint64_t dir, uint64_t ancestor)
{
	while (dir != ancestor && dir != CTU_ROOT_INO)
		dir = node_of(fs, dir).inode->parent;
	return dir == ancestor;
}

static int rename_lock(struct call *call, struct lookup *old, struct lookup *new,
		       unsigned int flags)
{
	if (old->last != LAST_NAME)
		return -EBUSY;
	if (new->last != LAST_NAME)
		return flags & RENAME_NOREPLACE ? -EEXIST : -EBUSY;
	if (!old->child.ino)
		return old->missing;
	if (!new->child.ino && (new->missing != -ENOENT || (flags & RENAME_EXCHANGE)))
		return path_second_failed(call, old, new->missing);

	if (old->parent.ino != new->parent.ino)
		call_lock(call, &call->fs->shared->rename);
	return path_lock(call, old, new);
}

static int rename_check_shape(const struct ctu_fs *fs, const struct lookup *old,
			      const struct lookup *new)
{
	if (!node_is_dir(&old->node) && (old->slash || new->slash))
		return -ENOTDIR;
	if (old->dir.ino == new->dir.ino)
		return 0;
	if (rename_is_within(fs, new->dir.ino, old->node.ino))
		return -EINVAL;
	return new->node.ino && rename_is_within(fs, old->dir.ino, new->node.ino) ? -ENOTEMPTY : 0;
}

static int rename_check_access(const struct ctu_identity *who, const struct lookup *old,
			       const struct lookup *new)
{
	bool directory = node_is_dir(&old->node);
	int err = names_may_remove(who, old, directory);

	if (!err)
		err = new->node.ino ? names_may_remove(who, new, directory)
				    : permission_check(who, new->dir.inode, MAY_WRITE | MAY_SEARCH);
	/* A directory that moves has its ".." rewritten. */
	if (!err && directory && old->dir.ino != new->dir.ino)
		err = permission_check(who, old->node.inode, MAY_WRITE);
	if (!err && new->node.ino && new->node.inode->entries)
		err = -ENOTEMPTY;
	return err;
}

static int rename_commit(struct call *call, struct lookup *old, struct lookup *new)
{
	int64_t now = fs_now(call->fs);
	struct tx tx;

	tx_begin(&tx, call);
	if (new->node.ino) {
		dir_repoint(&tx, &new->place, old->node.ino, old->child.type);
		names_drop_link(&tx, new, now);
	} else {
		dir_insert(&tx, &new->dir, &new->name, &new->place, old->node.ino, old->child.type);
	}
	dir_remove(&tx, &old->dir, &old->place);

	if (node_is_dir(&old->node) && old->dir.ino != new->dir.ino) {
		INODE_SET(&tx, &old->node, parent, new->dir.ino);
		INODE_ADD(&tx, &old->dir, nlink, -1);
		INODE_ADD(&tx, &new->dir, nlink, 1);
	}
	INODE_SET(&tx, &old->node, ctime, now);
	inode_touch(&tx, &old->dir, now);
	inode_touch(&tx, &new->dir, now);
	return tx_commit(&tx);
}

static int exchange_check(const struct call *call, const struct lookup *one,
			  const struct lookup *other)
{
	bool directory = node_is_dir(&one->node);
	int err = names_may_remove(call->who, one, directory);

	if (!err && directory && one->dir.ino != other->dir.ino)
		err = permission_check(call->who, one->node.inode, MAY_WRITE);
	return err;
}

/* Gives the inode of @one the name of the @other. */
static void exchange_move(struct tx *tx, const struct lookup *one, const struct lookup *other,
			  int64_t now)
{
	dir_repoint(tx, &other->place, one->node.ino, one->child.type);
	if (node_is_dir(&one->node) && one->dir.ino != other->dir.ino) {
		INODE_SET(tx, &one->node, parent, other->dir.ino);
		INODE_ADD(tx, &one->dir, nlink, -1);
		INODE_ADD(tx, &other->dir, nlink, 1);
	}
	INODE_SET(tx, &one->node, ctime, now);
	inode_touch(tx, &other->dir, now);
}

static int exchange(struct call *call, const struct lookup *old, const struct lookup *new)
{
	struct ctu_fs *fs = call->fs;
	int64_t now = fs_now(fs);
	struct tx tx;
	int err;

	if (path_missing(old) || path_missing(new))
		return -ENOTDIR;
	if (old->dir.ino != new->dir.ino && (rename_is_within(fs, new->dir.ino, old->node.ino) ||
					     rename_is_within(fs, old->dir.ino, new->node.ino)))
		return -EINVAL;
	if (old->node.ino == new->node.ino)
		return 0;
	err = exchange_check(call, old, new);
	if (!err)
		err = exchange_check(call, new, old);
	if (err)
		return err;

	tx_begin(&tx, call);
	exchange_move(&tx, old, new, now);
	exchange_move(&tx, new, old, now);
	err = tx_commit(&tx);
	if (err)
		return err;
	location_moved(fs, old, new);
	location_moved(fs, new, old);
	return 0;
}

static int rename_once(struct call *call, const struct ctu_at *from, const struct ctu_at *to,
		       unsigned int flags)
{
	struct ctu_fs *fs = call->fs;
	struct lookup old, new;
	int err;

	path_not_left(to);
	err = path_walk(call, from, PATH_NEVER, &old);
	if (!err)
		err = path_walk(call, to, PATH_NEVER, &new);
	if (!err)
		err = rename_lock(call, &old, &new, flags);
	if (err)
		return err;
	if (flags & RENAME_EXCHANGE)
		return exchange(call, &old, &new);

	err = (flags & RENAME_NOREPLACE) && new.node.ino ? -EEXIST
							 : rename_check_shape(fs, &old, &new);
	if (err || old.node.ino == new.node.ino)
		return err;

	err = rename_check_access(call->who, &old, &new);
	if (!err && !new.node.ino) {
		err = dir_make_room(call, &new.dir, &new.name, &new.place, 0);
		/* A split may have moved the old entry. */
		dir_find(fs, &old.dir, &old.name, &old.place);
	}
	if (!err)
		err = rename_commit(call, &old, &new);
	if (err)
		return err;

	location_moved(fs, &old, &new);
	if (new.child.ino)
		location_moved(fs, &new, NULL);
	return 0;
}

int ctu_renameat(struct ctu_fs *fs, const struct ctu_at *from, const struct ctu_at *to,
		 unsigned int flags)
{
	if (flags && flags != RENAME_NOREPLACE && flags != RENAME_EXCHANGE)
		return -EINVAL;
	return PATH_RETRY(fs, rename_once, from, to, flags);
}
