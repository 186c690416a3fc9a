/* SPDX-License-Identifier: MIT */
/*
 * From a path to locked inodes.
 *
 * A walk holds one directory's lock at a time, and ends with none. What it saw may have changed by
 * the time the call has its locks; that gives -ESTALE, and the call starts again. So each call
 * happens at one instant, with its whole path. One that has had to start again too often closes a
 * turnstile to all new attempts, and then only those already under way can get in its way.
 */
#pragma once

#include "libctu/files/dir.h"

static inline bool path_routes_moved(const struct call *call)
{
	return call->routes != shared_load(&call->fs->shared->routes);
}

void path_call_begin(struct call *call, struct ctu_fs *fs);
/* Drops the call's locks, and says whether an attempt that gave @result must be made again. */
bool path_call_again(struct call *call, int64_t result);

/* Calls @attempt(call, ...) until its result rests on no stale walk. Leaves no lock held. */
#define PATH_RETRY(mount, attempt, ...)                                                            \
	__extension__({                                                                            \
		struct call call;                                                                  \
		__typeof__(attempt(&call, __VA_ARGS__)) result;                                    \
                                                                                                   \
		path_call_begin(&call, mount);                                                     \
		do                                                                                 \
			result = attempt(&call, __VA_ARGS__);                                      \
		while (path_call_again(&call, result));                                            \
		result;                                                                            \
	})

/* A path from the root, for the calls of ctu.h. */
#define FROM_ROOT(text) (&(const struct ctu_at){.dir = CTU_ROOT, .path = (text)})

/* An inode that is not locked. It still has the name that led to it if the epoch has not moved. */
struct inode_ref {
	uint64_t ino;
	uint64_t epoch;
	uint8_t type;
};

/* What to do when the last component is a symbolic link. */
enum path_follow {
	PATH_NEVER,     /* calls that make or remove the name itself */
	PATH_IF_SLASH,  /* lstat and its kin */
	PATH_NOT_SLASH, /* open with O_CREAT */
	PATH_ALWAYS,
};

/* A walk is told how to go by one of those, and any of these. */
#define PATH_FOLLOW_MASK 3U
#define PATH_MAY_BE_EMPTY 4U /* "" means the file that it starts at */
#define PATH_MAY_BE_NULL 8U  /* so does NULL, but not for O_PATH */

#define PATH_AT_FLAGS (AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH)

static inline unsigned int path_how(int at_flags)
{
	return (at_flags & AT_SYMLINK_NOFOLLOW ? PATH_IF_SLASH : PATH_ALWAYS) |
	       (at_flags & AT_EMPTY_PATH ? PATH_MAY_BE_EMPTY : 0) | PATH_MAY_BE_NULL;
}

enum path_last {
	LAST_NAME,
	LAST_DOT,
	LAST_DOTDOT,
	LAST_ROOT,
};

/* The last component of a path. */
struct lookup {
	struct inode_ref parent;
	struct inode_ref child; /* its ino is 0 if there is none */
	int missing;            /* then why: -ENOENT, -ENAMETOOLONG or -EIO */
	enum path_last last;
	bool slash; /* a slash follows it */
	struct name name;
	char text[CTU_NAME_MAX]; /* the name, if it came from a symbolic link */

	/* Set by path_lock(). */
	struct node dir, node;
	struct dir_place place;
};

/* Remembers a directory's name, for location.h. Walks come by all the time, and store only news. */
static inline void path_note_directory(const struct ctu_fs *fs, uint64_t ino, uint64_t key)
{
	if (shared_load(&fs->uses[ino].key) != key)
		shared_store(&fs->uses[ino].key, key);
}

/* -ENOENT for an empty path, -ENAMETOOLONG, or -EFAULT for none. */
int path_check(const char *path);

/* Walks to the last component, which need not exist. The call holds no lock. */
int path_walk(const struct call *call, const struct ctu_at *at, unsigned int how,
	      struct lookup *out);

/* A call with two paths does this first to the second, which it may never come to walk. */
static inline void path_not_left(const struct ctu_at *at)
{
	if (at->outside)
		at->outside[0] = '\0';
}

/* The error that a call gets if it needs the last component to exist, or 0. */
int path_missing(const struct lookup *lookup);

/* The caller holds a lock that keeps @ino from being freed. */
struct inode_ref path_ref(const struct ctu_fs *fs, uint64_t ino, uint8_t type);

/* Locks one inode that a walk found. */
int path_lock_ref(struct call *call, const struct inode_ref *ref, struct node *node);

/* Walks to an inode that exists, and locks it. */
int path_lock_node(struct call *call, const struct ctu_at *at, unsigned int how, struct node *node);

/* For a change: locks the parents and children of the lookups, and checks that each name holds. */
int path_lock(struct call *call, struct lookup *first, struct lookup *second);

/* @err, about the second path of a call, if the @first still holds; else -ESTALE. */
int path_second_failed(struct call *call, struct lookup *first, int err);
