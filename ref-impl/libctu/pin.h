/* SPDX-License-Identifier: MIT */
/*
 * The one call that the crash harness needs beyond include/. It finds it by this path and this name
 * in every copy of ref-impl/ that it is given.
 */
#ifndef CTU_PIN_H
#define CTU_PIN_H

#include "ctu.h"

#ifdef __cplusplus
extern "C" {
#endif

/*
 * An image in memory cannot be mapped. This does to the file all that a shared, read-only mapping
 * of the first @len bytes does, until the mount is dropped.
 */
int pin_as_if_mapped(struct ctu_fs *fs, int fd, uint64_t len);

#ifdef __cplusplus
}
#endif

#endif
