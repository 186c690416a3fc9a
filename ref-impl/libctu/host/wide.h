/* SPDX-License-Identifier: MIT */
/*
 * How the embedded back end maps a file on devdax whose alignment is 2 MiB. The kernel maps no
 * less than that, and a program must not be shown the pages of other files.
 *
 * So a shared view there is *wide*. It maps whole *spans*: aligned 2 MiB of the file. Before a span
 * is first mapped, pswap *gathers* it into one huge page, which the file then has to itself, even
 * past its end. The view's address is aligned as its offset is, and it owns the addresses from the
 * start of its first span to the end of its last, though the program is told only of its own.
 *
 * No two views share a span's addresses, but for a moment within a call. So what would give one
 * span two protections, or leave both sides of a gap in it, is refused, as Linux refuses it.
 *
 * A private view on devdax is a copy, whatever the alignment.
 */
#pragma once

#include "view.h"

/* mmap's checks for a wide view at @wanted's address. */
int wide_check(const struct ctu_fs *fs, const struct view *wanted, int flags);

/* Maps on from the solid part up to @end, as far as the file has data. */
int wide_fill(struct call *call, const struct node *node, struct view *view, uint64_t end);

/* Maps the span at @offset. A hole there gets pages, even if it is only read. */
int wide_show(struct call *call, const struct node *node, struct view *view, uint64_t offset);

/* Comes before the view's reference is dropped, and frees the huge page at the file's end. */
void wide_leave(struct call *call, const struct node *node, const struct view *view);

/*
 * Turns a range that is to be unmapped into the kernel's, which may be empty; or gives -EINVAL.
 * @lower and @upper are the wide views in whose spans it starts and ends, or NULL.
 */
int wide_range_to_unmap(const struct view *lower, const struct view *upper, char **from, char **to);
