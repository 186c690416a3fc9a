/* SPDX-License-Identifier: MIT */
/*
 * The environment that brings this library into the next program.
 *
 * As a rule that is by LD_PRELOAD, which runs it once all the program's libraries are loaded. If
 * some may lie on ctFS, that is too late. Then it comes by LD_AUDIT, before them all, at the cost
 * of a libc of its own.
 */
#pragma once

#include "program.h"

struct environment {
	const char *const *given;
	long count;
	bool early; /* by LD_AUDIT */
	long library_fd, handover_fd;
};

/* As the process found them at its start: "NAME=value". */
extern char mount_setting[], library_setting[];

/* LD_LIBRARY_PATH at that time, or NULL. The dynamic linker, too, ignores later changes. */
extern const char *first_library_path;

static inline const char *loading_variable(bool early)
{
	return early ? "LD_AUDIT" : "LD_PRELOAD";
}

/* Decides how @binary is to load us. It gives -EPERM, and a message, if it cannot. */
long environment_prepare(struct environment *environment, const struct program *binary);

/* Bytes of zeroed memory for environment_make(), which puts the list at their start. */
size_t environment_size(const struct environment *environment);
void environment_make(const struct environment *environment, const char **envp);
