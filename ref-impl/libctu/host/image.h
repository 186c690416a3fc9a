/* SPDX-License-Identifier: MIT */
/* An image file: opening and mapping it, and meeting the other processes that have it mounted. */
#ifndef CTU_HOST_IMAGE_H
#define CTU_HOST_IMAGE_H

#include "../mount.h"

struct image {
	int fd;
	struct stat status;
	void *memory; /* NULL unless mapped */
	bool dax;
	void *segment; /* NULL unless attached */
};

/* image.c */

/* Gives "@what: " and errno's text, and returns minus errno. */
int image_fail(struct ctu_error *error, const char *what);

/* Opens a regular file, and waits at its gate. After an error there is nothing to close. */
int image_open(struct image *image, const char *path, int flags, struct ctu_error *error);
/* Gives the file @size bytes of real blocks, so that no store to it can fail. */
int image_allocate(struct image *image, uint64_t size, struct ctu_error *error);
/* With MAP_SHARED, on DAX if it can be had; or with MAP_PRIVATE, as a copy to try things on. */
int image_map(struct image *image, int sharing, struct ctu_error *error);
void image_prefault(const struct image *image);
int image_sync(const struct image *image);
void image_unmap(struct image *image);
void image_close(struct image *image);

/* segment.c */

/* Mounts, unmounts, mkfs and fsck pass through the gate one at a time; fsck's may overlap. */
int segment_enter_gate(const struct image *image, bool exclusive);
void segment_leave_gate(const struct image *image);
/* At the gate: whether the image is mounted, other than through @image. */
bool segment_has_others(const struct image *image);
/* At the gate: attaches the segment of those mounts. -ENOENT if there are none. */
int segment_join(struct image *image, size_t size, void **shared, struct ctu_error *error);
/* At the gate: makes and attaches a zeroed segment. Others see it once the gate is left. */
int segment_create(struct image *image, size_t size, void **shared, struct ctu_error *error);
/* Detaches, and leaves the gate. */
void segment_close(struct image *image);

#endif
