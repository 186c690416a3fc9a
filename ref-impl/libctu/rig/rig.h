/* SPDX-License-Identifier: MIT */
/*
 * What host/ does for an image on persistent memory, done for an image in plain memory, so that the
 * crash harness can see every store. It finds these calls by name in each copy of ref-impl/.
 *
 * A mount here stands for a process. All of them live in one real process, and only one is
 * inside a call at a time. A mapping has no addresses: the file sees it as it sees any other, and a
 * store through it goes straight to the file's pages.
 */
#pragma once

#include <stdbool.h>

#include "window.h"

#ifdef __cplusplus
extern "C" {
#endif

/* What a mount finds. With all of it clear, it is the first, and the image is a file on DAX. */
struct rig_host {
	struct ctu_fs *beside;           /* it joins this mount, and recovers nothing */
	const struct rig_kernel *kernel; /* the image is a device, under the module */
	bool on_disk;                    /* it is a file on a disk, and pm_drain() knows so */
	bool mapped_buffers;             /* callers' buffers count as lying in mapped files */
};

/* As ctu_mount_memory(). */
int rig_mount(void *image, uint64_t size, const struct ctu_mount_options *options,
	      const struct rig_host *host, struct ctu_fs **out, struct ctu_error *error);

/* The process of @fs has died, perhaps inside a call, and that of @survivor goes on. */
void rig_died(struct ctu_fs *fs, struct ctu_fs *survivor);

/* The process execs, and keeps all that it has open or mapped but @fd. */
int rig_exec(struct ctu_fs *fs, int fd);

/* A shared, read-only mapping of the first @len bytes, whose pages nothing can take away. */
int rig_map(struct ctu_fs *fs, int fd, uint64_t len);

/* Maps the range for writing, and stores those of the bytes that lie in the file. Says how many. */
ssize_t rig_store(struct ctu_fs *fs, int fd, const void *buf, size_t len, uint64_t offset);

/* Maps the range, unless it is mapped, and does what msync does. */
int rig_msync(struct ctu_fs *fs, int fd, uint64_t offset, uint64_t len);

/* Ends this mount's mappings of the file. */
int rig_unmap(struct ctu_fs *fs, int fd);

#ifdef __cplusplus
}
#endif
