/* SPDX-License-Identifier: MIT */
/* Making a mapping, as its file sees that. The process's page table is the business of host/. */
#pragma once

#include "descriptor.h"

/* Whether @file may be mapped, where the mapping @stores into the file or does not. */
int file_mapping_check(const struct descriptor *file, bool stores);

/* A mapping of [start, end) of the open file of @other, which has no pages yet; or 0. */
uint32_t file_mapping_create(struct ctu_fs *fs, uint32_t other, uint64_t start, uint64_t end);

/* Gives the mapping all of its range that the locked file has; with @ahead, pages to grow into. */
void file_mapping_extend(struct call *call, const struct node *node, struct resource *mapping,
			 bool ahead);
