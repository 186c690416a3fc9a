// SPDX-License-Identifier: MIT
/* System calls on the pool, and on a file that is not the pool. selftest.h has the notation. */
#include <sys/uio.h>

#include "selftest.h"

int main(int argc, char **argv)
{
	struct iovec parts[] = {{"ab", 2}, {"", 0}, {"c", 1}};
	int fd = open_pool(argv), durable = open(argv[1], O_WRONLY | O_DSYNC);
	int other = memfd_create("other", 0);
	char *pool;

	NEED(lseek(fd, 10, SEEK_SET) == 10);
	NEED(write(fd, "z", 1) == 1);            /* => store 10 7a */
	NEED(writev(dup(fd), parts, 3) == 3);    /* => store 11 616263 */
	NEED(pwritev(fd, parts, 3, 100) == 3);   /* => store 100 616263 */
	NEED(pwrite(durable, "y", 1, 200) == 1); /* => store 200 79; msync 200 1 */
	NEED(!fdatasync(fd));                    /* => msync 0 16384 */
	NEED(!syncfs(fd));                       /* => msync 0 16384 */
	NEED(!syncfs(open("/proc", O_RDONLY)));
	sync(); /* => msync 0 16384 */
	NEED(!sync_file_range(fd, 0, 0, SYNC_FILE_RANGE_WRITE | SYNC_FILE_RANGE_WAIT_AFTER));
	NEED(!ftruncate(fd, POOL_SIZE) && !posix_fallocate(fd, 0, POOL_SIZE));

	NEED(!ftruncate(other, PAGE) && write(other, "x", 1) == 1 && !fsync(other));
	PUT8(map(NULL, PAGE, MAP_SHARED, other, 0), 1);

	pool = map(NULL, PAGE, MAP_SHARED, fd, PAGE);
	pool = mremap(pool, PAGE, 5 * PAGE, MREMAP_MAYMOVE);
	NEED(pool != MAP_FAILED && !munmap(pool + PAGE, PAGE) && !close(fd));
	PUT8(pool + 2 * PAGE, 3);                         /* => store 12288 03 */
	NEED(!msync(pool + 2 * PAGE, 3 * PAGE, MS_SYNC)); /* => msync 12288 4096 */
	return 0;
}
