/* SPDX-License-Identifier: MIT */
/* The three answers of inspect.ctfs. */
#pragma once

#include <stdio.h>

#include "libctu/atlas/atlas.h"

void inspect_layout(FILE *out, const struct atlas *atlas);
void inspect_offset(FILE *out, const struct atlas *atlas, uint64_t offset);
/* False if there is no such file, and then it has printed why. */
bool inspect_path(FILE *out, const struct atlas *atlas, const char *path);
