// SPDX-License-Identifier: MIT
/* mkdir, symlink, link, unlink and rmdir. Checks come in Linux's order, to give its errnos. */
#include "names.h"
#include "file.h"
#include "permission.h"

static int names_make_room(struct call *call, struct lookup *at)
{
	int err = permission_check(call->fs, at->dir.inode, MAY_WRITE | MAY_SEARCH);

	return err ? err : dir_make_room(call, &at->dir, &at->name, &at->place);
}

int names_create(struct call *call, struct lookup *at, mode_t mode, const char *target)
{
	int64_t now = fs_now(call->fs);
	struct ctu_inode fields = {
		.mode = mode, .nlink = 1, .atime = now, .mtime = now, .ctime = now};
	int err = names_make_room(call, at);
	struct tx tx;
	uint64_t ino;

	if (err)
		return err;
	permission_inherit(call->fs, at->dir.inode, &fields);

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
	if (!err)
		at->node = node_of(call->fs, ino);
	return err;
}

/* Walks to a name that is to be made. */
static int names_walk_new(const struct call *call, const char *path, bool directory,
			  struct lookup *at)
{
	int err = path_walk(call, path, PATH_NEVER, at);

	if (err)
		return err;
	if (at->child.ino)
		return -EEXIST;
	if (at->missing != -ENOENT)
		return at->missing;
	return at->slash && !directory ? -ENOENT : 0;
}

static int names_make(struct call *call, const char *path, mode_t mode, const char *target)
{
	struct lookup at;
	int err = names_walk_new(call, path, S_ISDIR(mode), &at);

	if (!err)
		err = path_lock(call, &at, NULL);
	return err ? err : names_create(call, &at, mode, target);
}

int ctu_mkdir(struct ctu_fs *fs, const char *path, mode_t mode)
{
	struct call call;
	int err;

	PATH_RETRY(&call, fs, err, names_make(&call, path, S_IFDIR | (mode & 01777), NULL));
	return err;
}

int ctu_symlink(struct ctu_fs *fs, const char *target, const char *path)
{
	int err = path_check(target);
	struct call call;

	if (!err)
		PATH_RETRY(&call, fs, err, names_make(&call, path, S_IFLNK | 0777, target));
	return err;
}

static int names_link(struct call *call, const char *old_path, const char *new_path)
{
	int64_t now = fs_now(call->fs);
	struct lookup old, new;
	struct tx tx;
	int err = path_walk(call, old_path, PATH_IF_SLASH, &old);

	if (!err)
		err = path_missing(&old);
	if (err)
		return err;
	err = names_walk_new(call, new_path, false, &new);
	err = err ? path_second_failed(call, &old, err) : path_lock(call, &old, &new);
	if (!err)
		err = permission_check(call->fs, new.dir.inode, MAY_WRITE | MAY_SEARCH);
	if (err)
		return err;
	if (node_is_dir(&old.node))
		return -EPERM;
	if (old.node.inode->nlink == CTU_LINK_MAX)
		return -EMLINK;
	err = dir_make_room(call, &new.dir, &new.name, &new.place);
	if (err)
		return err;

	tx_begin(&tx, call);
	dir_insert(&tx, &new.dir, &new.name, &new.place, old.node.ino, old.child.type);
	inode_touch(&tx, &new.dir, now);
	INODE_ADD(&tx, &old.node, nlink, 1);
	INODE_SET(&tx, &old.node, ctime, now);
	return tx_commit(&tx);
}

int ctu_link(struct ctu_fs *fs, const char *old_path, const char *new_path)
{
	struct call call;
	int err;

	PATH_RETRY(&call, fs, err, names_link(&call, old_path, new_path));
	return err;
}

int names_may_remove(const struct ctu_fs *fs, const struct lookup *at, bool directory)
{
	int err = permission_to_remove(fs, at->dir.inode, at->node.inode);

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
	if (!nlink && !tx->fs->open_counts[node->ino]) {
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
	return path_missing(at) ? path_missing(at) : -EISDIR;
}

static int names_remove(struct call *call, const char *path, bool directory)
{
	int64_t now = fs_now(call->fs);
	struct lookup at;
	struct tx tx;
	int err = path_walk(call, path, PATH_NEVER, &at);

	if (!err)
		err = names_odd_ending(&at, directory);
	if (!err)
		err = at.child.ino ? path_lock(call, &at, NULL) : at.missing;
	if (!err)
		err = names_may_remove(call->fs, &at, directory);
	if (err)
		return err;
	if (at.node.inode->entries)
		return -ENOTEMPTY;

	tx_begin(&tx, call);
	dir_remove(&tx, &at.dir, &at.place);
	inode_touch(&tx, &at.dir, now);
	names_drop_link(&tx, &at, now);
	err = tx_commit(&tx);
	if (!err)
		path_changed(call->fs, at.child.ino, at.child.type);
	return err;
}

int ctu_unlink(struct ctu_fs *fs, const char *path)
{
	struct call call;
	int err;

	PATH_RETRY(&call, fs, err, names_remove(&call, path, false));
	return err;
}

int ctu_rmdir(struct ctu_fs *fs, const char *path)
{
	struct call call;
	int err;

	PATH_RETRY(&call, fs, err, names_remove(&call, path, true));
	return err;
}
