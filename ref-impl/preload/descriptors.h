/* SPDX-License-Identifier: MIT */
/*
 * A descriptor on ctFS is a handle in our table, and a placeholder at the same number in the
 * kernel's. The kernel thus chooses numbers and keeps FD_CLOEXEC.
 *
 * A placeholder is a symbolic link, opened with O_PATH. The kernel can neither read it, write it,
 * map it, open it again nor look up a name in it, so a call that escapes us fails.
 */
#pragma once

#include "state.h"

#define PLACEHOLDER_PATH "/proc/self"

/* Our own descriptors go from this number up, out of the way of the program's. */
int fds_lowest_own(void);

/* Marks them in the table. Again after fork, which gives the mount other descriptors. */
void fds_start(void);
/* Marks them in the table of a child of vfork. */
void fds_lend(struct process *borrower);

/* A placeholder at the lowest free number from @lowest up, or minus the errno. */
long fd_reserve(long lowest, bool close_on_exec);

/* Gives a reserved @fd its @handle, and returns it. If that is an error, frees @fd instead. */
long fd_fill(long fd, int handle);

/* Gives @fd a handle, or ON_HOST, and closes the one that it had. */
void fd_assign(int fd, int handle);

/* Puts a placeholder and @handle in place of the kernel's @fd. After an error, drops the handle. */
long fd_replace(int fd, int handle);

/* For a descriptor that has come from another process. */
bool fd_is_placeholder(int fd);

long fd_duplicate(int handle, long lowest, bool close_on_exec);

/* For a handle that is to outlast the call that opened it. Errors pass through. */
int handle_keep(int handle);
void handle_drop(int handle);
