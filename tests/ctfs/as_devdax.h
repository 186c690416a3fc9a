/* SPDX-License-Identifier: MIT */
#pragma once

#ifdef __cplusplus
extern "C" {
#endif

/* What a first mount's trial makes of the file @path, if it takes that for 1 GiB devdax. */
int trial_as_devdax(const char *path);

#ifdef __cplusplus
}
#endif
