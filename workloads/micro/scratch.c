// SPDX-License-Identifier: MIT
/* Files and memory for one sample. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "micro.h"

int scratch_file(char path[PATH_MAX], const char *dir, int flags)
{
	int fd = -1;

	errno = ENAMETOOLONG;
	if (snprintf(path, PATH_MAX, "%s/ctfs-micro-XXXXXX", dir) < PATH_MAX)
		fd = mkostemp(path, flags);
	if (fd < 0)
		complain("cannot create a file in %s: %s", dir, strerror(errno));
	return fd;
}

void *scratch_memory(size_t size)
{
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);

	if (memory != MAP_FAILED)
		return memory;
	complain("cannot allocate %zu bytes: %s", size, strerror(errno));
	return NULL;
}
