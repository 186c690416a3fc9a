/* SPDX-License-Identifier: MIT */
/* An image in a file or on a device: opening and mapping it, and meeting its other mounts. */
#ifndef CTU_HOST_IMAGE_H
#define CTU_HOST_IMAGE_H

#include "../mount.h"
#include "kmod/ctk_ioctl.h"

struct image {
	int fd;
	struct stat status;
	uint64_t size;
	void *memory; /* NULL unless mapped */
	bool dax;
	int module_fd; /* a device's descriptor from the module, or -1 */
	void *window;  /* its virtual range, of window_size bytes */
	uint64_t window_size;
	struct ctk_ioc_why why;
	void *segment; /* NULL unless attached */
};

static inline bool image_is_device(const struct image *image)
{
	return S_ISBLK(image->status.st_mode);
}

/* image.c */

/* Gives "@what: " and errno's text, and returns minus errno. */
int image_fail(struct ctu_error *error, const char *what);

/* Opens a file or device, and waits at its gate. After an error there is nothing to close. */
int image_open(struct image *image, const char *path, int flags, struct ctu_error *error);
/* Gives the file @size bytes of real blocks, so that no store to it can fail. */
int image_allocate(struct image *image, uint64_t size, struct ctu_error *error);
/* With MAP_SHARED, on DAX if it can be had; or with MAP_PRIVATE, as a copy to try things on. */
int image_map(struct image *image, int sharing, struct ctu_error *error);
void image_prefault(const struct image *image);
int image_sync(const struct image *image);
void image_unmap(struct image *image);
void image_close(struct image *image);

/* kmod.c */

/* Waits a little for the device to be neither mounted nor attached. -EBUSY if it stays so. */
int kmod_wait_for_device(const char *path, struct ctu_error *error);
/* Attaches the device. Maps its virtual range as the window, and the image, read-only. */
int kmod_map(struct image *image, struct ctu_error *error);
/* Has a mount that was prepared on such an image use the module. */
void kmod_take_over(struct ctu_fs *fs);
void kmod_close(struct image *image);

/* segment.c */

/* Mounts, unmounts, mkfs and fsck pass through the gate one at a time; fsck's may overlap. */
int segment_enter_gate(const struct image *image, bool exclusive);
void segment_leave_gate(const struct image *image);
/* At the gate: whether the image is mounted, other than through @image. */
bool segment_has_others(const struct image *image);
/* At the gate: attaches the segment of those mounts. -ESRCH if there are none. */
int segment_join(struct image *image, size_t size, void **shared, struct ctu_error *error);
/* At the gate: makes and attaches a zeroed segment. Others see it once the gate is left. */
int segment_create(struct image *image, size_t size, void **shared, struct ctu_error *error);
/* Detaches, and leaves the gate. */
void segment_close(struct image *image);

#endif
