/* SPDX-License-Identifier: MIT */
/*
 * An image on a devdax device, such as /dev/dax0.0, which is how CXL memory usually appears.
 *
 * That is a character device which can only be mapped: it has no read, write or fsync, no size
 * that stat knows, and no O_EXCL. A mapping must be shared, and its address, offset and length must
 * be multiples of the device's *alignment*: 4 KiB, 2 MiB or 1 GiB. The kernel will not split one
 * more finely either. devdax_copy.c makes up for the lack of private mappings of the image, and
 * wide.h tells how a file is mapped.
 */
#pragma once

#include "host.h"

/* devdax.c */

/* Sets the image's size and dax_alignment, if sysfs knows its character device as devdax. */
bool devdax_measure(struct image *image);
/* Whether @path is devdax that cannot be opened, as another driver has it, or none. */
bool devdax_is_unbound(const char *path);
/* Refuses a node whose locks other users of the device would not see. */
int devdax_check_node(const struct image *image, struct ctu_error *error);
/* Has the device count as in use until the module lets go of it. */
int devdax_mark_attached(const struct image *image);
bool devdax_is_attached(const struct image *image);
/* -EBUSY if any other process that we can see has the device open, mapped or locked. */
int devdax_refuse_if_used(const struct image *image, struct ctu_error *error);

/* devdax_copy.c */

/*
 * Makes @size bytes at image->memory, which are reserved, a private copy of the device. Only this
 * thread may use it, and not in a system call. -1 and errno if that fails.
 */
int devdax_copy_begin(struct image *image, size_t size);
void devdax_copy_end(struct image *image);
