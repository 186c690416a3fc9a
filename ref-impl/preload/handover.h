/* SPDX-License-Identifier: MIT */
/*
 * What one program leaves to the next over exec. It waits in a pipe, which the variable
 * names by its descriptor.
 */
#pragma once

#include "ctu_posix.h"
#include "patch.h"

#define HANDOVER_VARIABLE "CTFS_HANDOVER"

/* Each program opens the image by its path, which may lead to another file by then. */
struct image_identity {
	dev_t device;
	ino_t inode;
};

extern struct image_identity own_image;

struct handover {
	struct plan plan;
	struct image_identity image;
	uint64_t ignored;       /* of the signals that are kept open */
	size_t tls_room;        /* what was asked of the linker, or 0 */
	bool early;             /* we come by LD_AUDIT */
	char name[16];          /* for the process, if the kernel cannot know it */
	struct ctu_token token; /* its descriptor is -1 if no handle is passed on */
	int cwd, binary;        /* handles, or ON_HOST */
	int count;
	struct {
		int fd, handle;
	} open[];
};
