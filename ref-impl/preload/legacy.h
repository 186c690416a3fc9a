/* SPDX-License-Identifier: MIT */
/*
 * What one program leaves to the next over exec. It lies in a file in memory, which the variable
 * names by its descriptor.
 */
#ifndef PRELOAD_LEGACY_H
#define PRELOAD_LEGACY_H

#include "ctu_posix.h"
#include "patch.h"

#define LEGACY_VARIABLE "CTFS_LEGACY"

struct legacy {
	struct plan plan;
	struct ctu_token token; /* only if there is a descriptor or a working directory */
	int cwd;
	int count;
	struct {
		int fd, handle;
	} open[];
};

/* As the process found them at its start: "NAME=value". */
extern char mount_setting[], library_setting[];

#endif
