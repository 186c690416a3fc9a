// SPDX-License-Identifier: MIT
/* Events go by file offset, whatever the address, and system calls make some. */
#include "selftest.h"

int main(int argc, char **argv)
{
	int fd = open_pool(argv), ends[2];
	char *pool = map(NULL, POOL_SIZE, MAP_SHARED, fd, 0);
	char *alias = map(NULL, PAGE, MAP_SHARED, fd, 2 * PAGE);

	PUT8(alias + 1, 1); /* => store 8193 01 */
	PUT8(map(NULL, PAGE, MAP_PRIVATE, fd, 0), 2);

	map(pool + PAGE, PAGE, MAP_SHARED | MAP_FIXED, fd, 3 * PAGE);
	PUT(uint16_t, pool + PAGE - 1, 0x0403); /* => store 4095 03; store 12288 04 */
	map(pool + PAGE, PAGE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
	PUT8(pool + PAGE, 5);
	PUT8(pool + 2 * PAGE, 6); /* => store 8192 06 */

	NEED(mremap(alias, PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, pool) == pool);
	PUT8(pool + 7, 7); /* => store 8199 07 */
	NEED(!msync(pool, 1, MS_ASYNC));
	NEED(!msync(pool, 1, MS_SYNC)); /* => msync 8192 4096 */

	NEED(!pipe(ends) && write(ends[1], "ab", 2) == 2);
	NEED(read(ends[0], pool + 16, 8) == 2); /* => store 8208 6162 by 1 */
	NEED(pwrite(fd, "cd", 2, 100) == 2);    /* => store 100 6364 */
	NEED(!fsync(fd));                       /* => msync 0 16384 */
	return 0;
}
