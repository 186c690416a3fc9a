// SPDX-License-Identifier: MIT
#include <dirent.h>

#include "libctu/files/bucket.h"
#include "libctu/files/permission.h"
#include "libctu/sharing/client.h"
#include "libctu/sharing/descriptor.h"
#include "path.h"

#define PATIENT_ATTEMPTS 8U

struct walk {
	struct call call;
	unsigned int links;
	char *outside;
	struct lookup *out;
};

static void path_attempt_begin(struct call *call)
{
	struct ctu_fs *fs = call->fs;
	struct shared *shared = fs->shared;

	if (call->attempts == PATIENT_ATTEMPTS) {
		fs_lock(fs, &shared->turnstile.lock);
		shared_store(&shared->starving, 1);
	} else if (call->attempts < PATIENT_ATTEMPTS && shared_load(&shared->starving)) {
		fs_lock(fs, &shared->turnstile.lock);
		shared_store(&shared->starving, 0); /* In case that call has died. */
		lock_release(fs, &shared->turnstile);
	}
	call->routes = shared_load(&shared->routes);
}

void path_call_begin(struct call *call, struct ctu_fs *fs)
{
	call_begin(call, fs);
	call->attempts = 0;
	call->outer_key = pkey_open(fs); /* Once, and not for each directory on the way. */
	path_attempt_begin(call);
}

bool path_call_again(struct call *call, int64_t result)
{
	struct ctu_fs *fs = call->fs;

	call_unlock(call);
	if (result == -ESTALE || (result < 0 && path_routes_moved(call)) ||
	    clients_made_room(fs, result)) {
		call->attempts++;
		path_attempt_begin(call);
		return true;
	}
	if (call->attempts >= PATIENT_ATTEMPTS) {
		shared_store(&fs->shared->starving, 0);
		lock_release(fs, &fs->shared->turnstile);
	}
	pkey_close(call->outer_key);
	return false;
}

struct inode_ref path_ref(const struct ctu_fs *fs, uint64_t ino, uint8_t type)
{
	return (struct inode_ref){ino, shared_load(&inode_lock(fs, ino)->epoch), type};
}

static bool ref_is_stale(const struct ctu_fs *fs, const struct inode_ref *ref)
{
	return ref->ino != CTU_ROOT_INO &&
	       ref->epoch != shared_load(&inode_lock(fs, ref->ino)->epoch);
}

int path_lock_ref(struct call *call, const struct inode_ref *ref, struct node *node)
{
	call_lock(call, inode_lock(call->fs, ref->ino));
	if (path_routes_moved(call) || ref_is_stale(call->fs, ref))
		return -ESTALE;
	*node = node_of(call->fs, ref->ino);
	return node_is_lost(call->fs, node) ? -EIO : 0;
}

int path_check(const char *path)
{
	if (!path)
		return -EFAULT;
	if (!*path)
		return -ENOENT;
	return strnlen(path, CTU_PATH_MAX) == CTU_PATH_MAX ? -ENAMETOOLONG : 0;
}

static void walk_find_child(const struct ctu_fs *fs, const struct node *dir, struct lookup *out)
{
	struct name *name = &out->name;
	const struct ctu_entry *entry;

	out->last = LAST_NAME;
	out->child.ino = 0;
	out->child.type = DT_UNKNOWN;
	out->missing = -ENOENT;

	if (name->len == 1 && name->text[0] == '.') {
		out->last = LAST_DOT;
		out->child = out->parent;
	} else if (name->len == 2 && name->text[0] == '.' && name->text[1] == '.') {
		out->last = LAST_DOTDOT;
		/* The parent of a directory that was removed while open may be gone too. */
		if (dir->inode->nlink)
			out->child = path_ref(fs, dir->inode->parent, DT_DIR);
	} else if (name->len > CTU_NAME_MAX) {
		out->missing = dir->inode->nlink ? -ENAMETOOLONG : -ENOENT;
	} else {
		name->key = key_of_name(fs, name->text, name->len);
		entry = dir_find(fs, dir, name, &out->place);
		if (!entry) {
			out->missing = dir_has_lost_names(fs, dir) ? -EIO : -ENOENT;
			return;
		}
		/* The inode and its lock can miss the cache together. */
		if (dir_is_large(dir))
			__builtin_prefetch(node_of(fs, entry->ino).inode);
		if (entry->type == DT_DIR)
			path_note_directory(fs, entry->ino, name->key);
		out->child = path_ref(fs, entry->ino, entry->type);
	}
}

/* Looks out->name up in out->parent. */
static int walk_step(struct walk *walk)
{
	struct ctu_fs *fs = walk->call.fs;
	struct node dir;
	int err;

	if (walk->out->parent.type != DT_DIR)
		return -ENOTDIR;

	err = path_lock_ref(&walk->call, &walk->out->parent, &dir);
	if (!err)
		err = permission_check(walk->call.who, dir.inode, MAY_SEARCH);
	if (!err)
		walk_find_child(fs, &dir, walk->out);
	call_unlock(&walk->call);
	return err;
}

/* The target of the link that the walk has reached, in memory for the caller to free. */
static int walk_read_link(struct walk *walk, char **target)
{
	struct ctu_fs *fs = walk->call.fs;
	struct node link;
	int err = path_lock_ref(&walk->call, &walk->out->child, &link);

	if (!err) {
		*target = fs_alloc(fs, link.inode->size + 1);
		if (!*target)
			err = -ENOMEM;
		else if (!space_read(fs, node_address(&link), *target, link.inode->size))
			err = -EIO;
	}
	call_unlock(&walk->call);
	return err;
}

/* Adds to what is left of a path that leads out of the image. */
static int walk_leave(struct walk *walk, const char *rest)
{
	size_t used = strlen(walk->outside);
	size_t len = strlen(rest);

	if (used + len >= CTU_PATH_MAX)
		return -ENAMETOOLONG;
	memcpy(walk->outside + used, rest, len + 1);
	return -CTU_ELEFT;
}

static int walk_path(struct walk *walk, const char *path, enum path_follow follow);

static int walk_link(struct walk *walk, enum path_follow follow)
{
	struct lookup *out = walk->out;
	bool slash = out->slash;
	char *target = NULL;
	int err = ++walk->links > CTU_SYMLOOP_MAX ? -ELOOP : walk_read_link(walk, &target);

	if (err) {
		fs_free(walk->call.fs, target);
		return err;
	}

	err = walk->outside && *target == '/' ? walk_leave(walk, target)
					      : walk_path(walk, target, follow);
	if (!err && out->last == LAST_NAME && out->name.len <= CTU_NAME_MAX)
		out->name.text = memmove(out->text, out->name.text, out->name.len);
	out->slash |= slash;
	fs_free(walk->call.fs, target);
	return err;
}

static bool walk_follows(enum path_follow follow, bool slash)
{
	return follow == PATH_ALWAYS || follow == (slash ? PATH_IF_SLASH : PATH_NOT_SLASH);
}

static const char *skip_slashes(const char *path)
{
	while (*path == '/')
		path++;
	return path;
}

/* A relative @path starts at out->parent. */
static int walk_path(struct walk *walk, const char *path, enum path_follow follow)
{
	struct lookup *out = walk->out;
	const char *end = path + strlen(path);

	if (*path == '/')
		out->parent = (struct inode_ref){.ino = CTU_ROOT_INO, .type = DT_DIR};
	out->child = out->parent;
	out->last = LAST_ROOT;
	out->slash = false;

	for (path = skip_slashes(path); path < end;) {
		const char *slash = memchr(path, '/', end - path);
		int err;

		if (!out->child.ino)
			return out->missing;
		out->parent = out->child;
		out->name.text = path;
		out->name.len = (slash ? slash : end) - path;
		out->slash = slash != NULL;
		path = skip_slashes(path + out->name.len);

		err = walk_step(walk);
		if (!err && walk->outside && out->last == LAST_DOTDOT &&
		    out->parent.ino == CTU_ROOT_INO)
			return walk_leave(walk, out->name.text);
		if (!err && out->child.type == DT_LNK &&
		    (path < end || walk_follows(follow, slash)))
			err = walk_link(walk, path == end && !slash ? follow : PATH_ALWAYS);
		if (err)
			return err == -CTU_ELEFT ? walk_leave(walk, slash ? slash : end) : err;
	}
	return 0;
}

static int walk_start(struct ctu_fs *fs, const struct ctu_at *at, struct inode_ref *start)
{
	const struct descriptor *file;
	struct call call;

	if (at->dir == CTU_ROOT || (at->path && *at->path == '/')) {
		*start = (struct inode_ref){.ino = CTU_ROOT_INO, .type = DT_DIR};
		return 0;
	}
	file = at->path ? descriptor_lock_any(&call, fs, at->dir)
			: descriptor_lock(&call, fs, at->dir);
	if (!file)
		return -EBADF;
	*start = path_ref(fs, file->node.ino, inode_type(file->node.inode->mode));
	call_unlock(&call);
	return 0;
}

int path_walk(const struct call *call, const struct ctu_at *at, unsigned int how,
	      struct lookup *out)
{
	struct walk walk = {.call = {.fs = call->fs, .who = call->who, .routes = call->routes},
			    .outside = at->outside,
			    .out = out};
	bool itself = at->path ? !*at->path && (how & PATH_MAY_BE_EMPTY)
			       : at->dir != CTU_ROOT && (how & PATH_MAY_BE_NULL);
	int err = itself ? 0 : path_check(at->path);

	ctk_assert(!call->held); /* A walk locks directories in any order. */
	path_not_left(at);
	if (!err)
		err = walk_start(call->fs, at, &out->parent);
	return err ? err : walk_path(&walk, itself ? "" : at->path, how & PATH_FOLLOW_MASK);
}

int path_missing(const struct lookup *lookup)
{
	if (!lookup->child.ino)
		return lookup->missing;
	return lookup->slash && lookup->child.type != DT_DIR ? -ENOTDIR : 0;
}

int path_lock_node(struct call *call, const struct ctu_at *at, unsigned int how, struct node *node)
{
	struct lookup lookup;
	int err = path_walk(call, at, how, &lookup);

	if (!err)
		err = path_missing(&lookup);
	return err ? err : path_lock_ref(call, &lookup.child, node);
}

/* Takes the locks of up to four inodes in order of address, each lock once. */
static void path_lock_inodes(struct call *call, const uint64_t inos[4])
{
	const struct shared_lock *taken = NULL;

	for (;;) {
		struct shared_lock *next = NULL;

		for (unsigned int i = 0; i < 4; i++) {
			struct shared_lock *lock = inode_lock(call->fs, inos[i]);

			if (inos[i] && (!taken || lock > taken) && (!next || lock < next))
				next = lock;
		}
		if (!next)
			return;
		call_lock(call, next);
		taken = next;
	}
}

static int path_confirm(const struct ctu_fs *fs, struct lookup *lookup)
{
	const struct ctu_entry *entry;

	if (ref_is_stale(fs, &lookup->parent) ||
	    (lookup->child.ino && ref_is_stale(fs, &lookup->child)))
		return -ESTALE;

	lookup->dir = node_of(fs, lookup->parent.ino);
	lookup->node = lookup->child.ino ? node_of(fs, lookup->child.ino) : (struct node){0};
	if (lookup->last == LAST_NAME && !lookup->dir.inode->nlink)
		return -ENOENT;
	if (lookup->last != LAST_NAME || lookup->name.len > CTU_NAME_MAX)
		return 0;

	entry = dir_find(fs, &lookup->dir, &lookup->name, &lookup->place);
	return (entry ? entry->ino : 0) == lookup->child.ino ? 0 : -ESTALE;
}

int path_lock(struct call *call, struct lookup *first, struct lookup *second)
{
	const uint64_t inos[4] = {first->parent.ino, first->child.ino,
				  second ? second->parent.ino : 0, second ? second->child.ino : 0};
	int err;

	if (call->fs->read_only)
		return -EROFS;
	path_lock_inodes(call, inos);
	err = path_routes_moved(call) ? -ESTALE : path_confirm(call->fs, first);
	return err || !second ? err : path_confirm(call->fs, second);
}

int path_second_failed(struct call *call, struct lookup *first, int err)
{
	return path_lock(call, first, NULL) == -ESTALE ? -ESTALE : err;
}
