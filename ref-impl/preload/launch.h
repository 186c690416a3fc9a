/* SPDX-License-Identifier: MIT */
/* What the launcher and the preloaded library agree on. */
#pragma once

#define MOUNT_POINT "/ctfs"

/* "MODE,FLAGS,IMAGE": the numbers of struct ctu_mount_options, and an absolute path. */
#define MOUNT_VARIABLE "CTFS_MOUNT"

/* The dynamic linker splits LD_PRELOAD at these, so a path with one goes by a descriptor. */
#define PRELOAD_SEPARATORS " :$"
#define OWN_FD_DIRECTORY "/proc/self/fd/"

/* The library's path, which a descriptor does not tell. */
#define LIBRARY_VARIABLE "CTFS_LIBRARY"
