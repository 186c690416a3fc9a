/* SPDX-License-Identifier: MIT */
/* The steps of a mount, for images in memory and for image files alike. */
#pragma once

#include "libctu/layout/fs.h"

/* mount.c */

/* A mount of a valid ctk image that has written nothing yet. It needs (*out)->shared_size bytes. */
int mount_prepare(void *image, uint64_t size, const struct ctu_mount_options *options,
		  struct ctu_fs **out, struct ctu_error *error);

/* Has a prepared mount share its state with other processes, which raises its shared_size. */
void mount_set_hooks(struct ctu_fs *fs, const struct image_hooks *hooks, struct image *image);

/* Attaches the back end. The @first mount of an image brings @shared zeroed, and sets it up. */
int mount_attach(struct ctu_fs *fs, void *shared, bool first);

/* Reads the file system in. The @first mount recovers it, and marks it as mounted. */
int mount_start(struct ctu_fs *fs, bool first, struct ctu_census *census);

/* All three, with shared state of its own. Sets census->recovered, if there is a census. */
int mount_private(void *image, uint64_t size, const struct ctu_mount_options *options,
		  struct ctu_fs **out, struct ctu_census *census, struct ctu_error *error);

__attribute__((format(printf, 2, 3))) void mount_say(struct ctu_error *error, const char *format,
						     ...);
void mount_say_refusal(struct ctu_error *error, int err, const char *why);

/* Puts the sentence into @error, if there is one, and gives @err. */
#define mount_fail(error, err, ...) (mount_say(error, __VA_ARGS__), (err))

/* The same, for an image that was refused for @why. */
static inline int mount_refuse(struct ctu_error *error, int err, const char *why)
{
	mount_say_refusal(error, err, why);
	return err;
}

/* mkfs.c */

int mkfs_check_options(const struct ctu_mkfs_options *options, struct ctu_error *error);
