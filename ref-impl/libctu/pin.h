/* SPDX-License-Identifier: MIT */
/* What a mapping does to its file. The page tables of the process are the business of host/. */
#ifndef CTU_PIN_H
#define CTU_PIN_H

#include <stdbool.h>

#include "ctu.h"

#ifdef __cplusplus
extern "C" {
#endif

struct call;
struct descriptor;
struct node;

/* Whether @file may be mapped, where the mapping @stores into the file or does not. */
int pin_check(const struct descriptor *file, bool stores);

/* Gives [start, end) of a locked file its pages for a mapping, and says how far they go. */
int pin_range(struct call *call, const struct node *node, uint64_t start, uint64_t end, bool shared,
	      uint64_t *pinned);

/*
 * For the crash harness, whose images lie in memory and cannot be mapped: all that a shared,
 * read-only mapping of the first @len bytes does to the file. It lasts until the mount is dropped.
 */
int pin_as_if_mapped(struct ctu_fs *fs, int fd, uint64_t len);

#ifdef __cplusplus
}
#endif

#endif
