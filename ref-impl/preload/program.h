/* SPDX-License-Identifier: MIT */
/* A file that exec is to run, on either side of the mount point. */
#pragma once

#include "route.h"

#define PROGRAM_HEAD_SIZE 256 /* as much of a "#!" line as Linux reads */

struct program {
	const char *name;
	bool on_ctfs;
	bool needs_us_early; /* by what it asks of the dynamic linker */
	bool is_linker;      /* which runs the program that its arguments name */
	int fd;              /* a handle on ctFS */
	struct stat status;
	char head[PROGRAM_HEAD_SIZE + 1];
	const char *interpreter, *argument; /* of a script, in the head; or NULL */
};

/*
 * Gives exec's errors. A binary that would run without us gives -EPERM, and a message. Only a
 * program that was opened needs closing; its head stays valid.
 */
long program_open(struct program *program, const struct route *route, const char *name);
void program_close(struct program *program);

/*
 * The dynamic linker would start a static program without us, so that gives -EPERM and a message.
 * It reports most other troubles itself.
 */
long program_check_for_linker(struct program *linker, const char *path);

/* Whether any in a list of the dynamic linker's leads to ctFS. An empty one is ".". */
bool paths_reach_ctfs(const char *list, const char *separators);

/* A kernel descriptor on a copy in memory, or minus the errno. */
long program_copy(const struct program *program);
