/* SPDX-License-Identifier: MIT */
/*
 * Resources are what processes have of files: open files, descriptors, mappings and locks. Each is
 * a record in shared memory (layout/shared.h), so that others can free it if its process dies.
 *
 * That may happen at any instruction, so nothing here is counted. Each resource names its owner
 * from the store that takes it to the store that frees it, and joins or leaves its inode's list in
 * one store. Whoever finds the owner dead can thus tell how far it got.
 */
#pragma once

#include "libctu/layout/fs.h"

/* A blank resource for @owner, or 0 if there is none. Needs no lock. */
uint32_t resource_take(struct ctu_fs *fs, uint32_t owner);
void resource_free(struct ctu_fs *fs, uint32_t number);

/* Makes a blank resource one of @kind, once its other fields are set. */
static inline void resource_become(struct resource *resource, enum resource_kind kind)
{
	__atomic_store_n(&resource->kind, kind, __ATOMIC_RELEASE);
}

/* The first resource of @owner after @number, or 0. */
uint32_t resource_next_of(const struct ctu_fs *fs, uint32_t owner, uint32_t number);
