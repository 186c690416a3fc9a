/* SPDX-License-Identifier: MIT */
/*
 * Images with bad pages. docs/media-errors.md says what users see.
 *
 * The first mount asks Linux which pages it knows to be bad (known.c), and tries recovery and fsck
 * under a guard (trial.c). If only free space and files' bytes are hit, it goes on as ever, and ctk
 * retires those pages. If metadata is, nothing may be stored in the image any more: each process
 * then salvages what can be read into memory of its own (salvage.c), and mounts that read-only.
 */
#pragma once

#include "host.h"

/* known.c. image->known is the set of bad pages that this process has learnt of. */

/* Adds those that Linux knows of. */
int known_ask_kernel(struct image *image, struct ctu_error *error);
int known_add(struct image *image, uint64_t offset);
/* Whether a sparse file has no block there. It reads as zeros, yet can fail on a full tmpfs. */
bool known_is_hole(const struct image *image, uint64_t offset);
/* Has an attached mount retire them. */
void known_retire(const struct image *image, struct ctu_fs *fs);

/* The first known page at or after @offset, or the image's size. */
static inline uint64_t known_from(const struct image *image, uint64_t offset)
{
	return ctk_find_bad(&image->known, offset, image->size);
}

/* trial.c */

/* Recovers and checks a private copy of the image. -EIO if metadata lies in a bad page. */
int trial_run(struct image *image, ctu_problem_fn *report, void *context, struct ctu_census *census,
	      struct ctu_error *error);

/* salvage.c */

/* In place of image_map(). -EIO if the image cannot be read at all. */
int salvage_map(struct image *image, struct ctu_error *error);

/* frozen.c */

/* Has a mount that was prepared on salvaged memory, but not yet attached, be read-only. */
void frozen_take_over(struct ctu_fs *fs);

/* losses.c */

/* Asks the kernel, and reads every page in use to find those that it does not know of. */
int losses_find(struct image *image, struct ctu_error *error);
/*
 * Reports each known page that is in use, and if @salvaged the files that this costs. Returns how
 * many lines that made, or an error.
 */
int64_t losses_report(struct image *image, bool salvaged, ctu_problem_fn *report, void *context,
		      struct ctu_error *error);
