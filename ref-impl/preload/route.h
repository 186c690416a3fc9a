/* SPDX-License-Identifier: MIT */
/*
 * Which side of the mount point a path leads to. It can cross any number of times, by "..", by
 * symbolic links and by /proc/self/fd. We walk the host's stretches, and libctu walks its own.
 */
#pragma once

#include "state.h"

/* What becomes of a symbolic link at the end of a path. */
enum follow {
	FOLLOW,
	FOLLOW_IF_SLASH,
	FOLLOW_NEVER, /* the call is about the name */
};

struct route {
	bool on_ctfs;
	struct ctu_at at; /* on ctFS */
	int at_flags;     /* AT_EMPTY_PATH if it has ended at a link in /proc/self/fd */

	int host_dir;
	const char *host_path; /* the program's own, unless it went through ctFS */
	int link_to;           /* the handle that it names, if it is such a link and not followed */

	enum follow follow;
	int links;
	char text[CTU_PATH_MAX + 1]; /* what at.path or host_path points into */
	char outside[CTU_PATH_MAX];
};

/* The AT_ flags with which libctu is to look up `at`. */
static inline int route_flags(const struct route *route)
{
	return route->at_flags | (route->follow == FOLLOW ? 0 : AT_SYMLINK_NOFOLLOW);
}

/* Finds the first stretch on ctFS, if there is one. @path may be NULL, for @dir itself. */
long route_start(struct route *route, int dir, const char *path, enum follow follow);

/* Goes on from where libctu has given -CTU_ELEFT. */
long route_leave(struct route *route);

/* Goes on until it is certain on which side the path ends. */
long route_settle(struct route *route);

/* Whether a path of the program's leads to ctFS, or through it. A bad one does not. */
bool path_enters_ctfs(int dir, const char *path);

/* Opens the file at the end of a route on ctFS, and returns a handle. */
int route_open(const struct route *route, int flags, mode_t mode);
