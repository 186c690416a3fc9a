/* SPDX-License-Identifier: MIT */
/* What stands for a bad page in a copy of an image: a page that raises SIGBUS too. */
#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include "ctk/ctk.h"

static inline bool trap_map(void *page, int prot)
{
	int empty = memfd_create("ctfs-lost", MFD_CLOEXEC);
	bool mapped = empty >= 0 &&
		      mmap(page, CTK_PAGE, prot, MAP_SHARED | MAP_FIXED, empty, 0) != MAP_FAILED;

	if (empty >= 0)
		close(empty);
	return mapped;
}
