/* SPDX-License-Identifier: MIT */
/*
 * The way back from an open file to its path. An inode does not know its names, and a search would
 * take time in proportion to a directory. So the key of the name is remembered, in volatile memory:
 * for each directory, and for each open file, which may be one of several links.
 */
#pragma once

#include "path.h"

/* The open file @file has been opened by the name @at, or else as the descriptor @fd's file. */
void location_opened(const struct ctu_fs *fs, uint32_t file, const struct lookup *at, int fd);

/* Follows a commit that took the name @from from a still locked inode, and gave it @to, if any. */
void location_moved(struct ctu_fs *fs, const struct lookup *from, const struct lookup *to);
