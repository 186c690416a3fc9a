// SPDX-License-Identifier: MIT
/* Preloaded on a file system. It lacks hard links, ignores chmod, and does nothing for fdatasync.
 */
#include <errno.h>

int link(void)
{
	errno = ENOSYS;
	return -1;
}

int linkat(void) __attribute__((alias("link")));

int chmod(void)
{
	return 0;
}

int fchmod(void) __attribute__((alias("chmod")));
int fchmodat(void) __attribute__((alias("chmod")));
int fdatasync(void) __attribute__((alias("chmod")));
