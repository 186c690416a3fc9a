/* SPDX-License-Identifier: MIT */
/* The image_hooks that have to do with mappings. */
#pragma once

#include "libctu/layout/fs.h"

void rig_unmap_all(struct ctu_fs *fs);
uint64_t rig_vacate(struct ctu_fs *fs, uint64_t ino, uint64_t start, uint64_t end);
bool rig_lock_if_solid(struct ctu_fs *fs, const void *addr, size_t len, bool store);
void rig_refresh(struct ctu_fs *fs);
int rig_is_mapped(struct ctu_fs *fs, const void *addr, size_t len);
int rig_copy(struct ctu_fs *fs, char *addr, char *other, size_t len, bool store);
