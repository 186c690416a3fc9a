/* SPDX-License-Identifier: MIT */
/*
 * What a mapping does to its file. The page tables of the process are the business of host/.
 *
 * A mapping leads straight to the file's pages, and no process can change another's page table. So
 * it pins them: up to its `pinned`, they are neither swapped out by a strict write nor released by
 * a truncate, and those bytes that lie past the file's end are zeros. A file that moves to another
 * partition takes its pages along, so that needs no care.
 */
#ifndef CTU_PIN_H
#define CTU_PIN_H

#include <stdbool.h>

#include "ctu.h"

#ifdef __cplusplus
extern "C" {
#endif

struct call;
struct descriptor;
struct item;
struct node;

/* Whether @file may be mapped, where the mapping @stores into the file or does not. */
int pin_check(const struct descriptor *file, bool stores);

/* A mapping of [start, end) of the open file of the hold @other, which pins nothing yet; or 0. */
uint32_t pin_create(struct ctu_fs *fs, uint32_t other, uint64_t start, uint64_t end);

/* Pins all that a locked file has of the mapping. With @ahead, also pages for it to grow into. */
void pin_extend(struct call *call, const struct node *node, struct item *mapping, bool ahead);

/* Comes before holes in [start, end) of a locked file get pages. No mapping shows them afterwards.
 */
int pin_revoke_holes(struct ctu_fs *fs, const struct node *node, uint64_t start, uint64_t end);

/* Tells each process whose mapping now reaches past the end of the file. */
void pin_announce_cut(struct ctu_fs *fs, const struct node *node);

/*
 * For the crash harness, whose images lie in memory and cannot be mapped: all that a shared,
 * read-only mapping of the first @len bytes does to the file. It lasts until the mount is dropped.
 */
int pin_as_if_mapped(struct ctu_fs *fs, int fd, uint64_t len);

#ifdef __cplusplus
}
#endif

#endif
