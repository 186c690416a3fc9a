/* SPDX-License-Identifier: MIT */
/* The image_hooks that have to do with mappings. */
#pragma once

#include "libctu/layout/fs.h"

void rig_unmap_all(struct ctu_fs *fs);
uint64_t rig_vacate(struct ctu_fs *fs, uint64_t ino, uint64_t start, uint64_t end);
