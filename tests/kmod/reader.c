// SPDX-License-Identifier: MIT
/*
 * kmod-reader IMAGE kmod|embedded PATH
 *
 * Prints the address from which it reads the second page of PATH, and reads that until it fails.
 * test_media.py has the machine poison it meanwhile. Then it prints what each of three pages gives.
 */
#include <stdio.h>
#include <unistd.h>

#include "libctu/layout/space.h"

#define MOST_READS 20000
#define PAUSE_US 5000

int main(int argc, char **argv)
{
	struct ctu_mount_options options = {0};
	struct ctu_place place;
	struct ctu_error error;
	char page[CTK_PAGE];
	struct ctu_fs *fs;
	int fd;

	if (argc != 4)
		return 2;
	options.flags = strcmp(argv[2], "kmod") == 0 ? CTU_MOUNT_MODULE : CTU_MOUNT_EMBEDDED;
	if (ctu_mount(argv[1], &options, &fs, &error)) {
		puts(error.message);
		return 1;
	}
	fd = ctu_open(fs, argv[3], O_RDONLY, 0);
	if (ctu_locate(fs, fd, CTK_PAGE, &place))
		return 1;
	printf("%p\n", space_at(fs, place.address));
	(void)fflush(stdout);

	for (int i = 0; i < MOST_READS && ctu_pread(fs, fd, page, CTK_PAGE, CTK_PAGE) > 0; i++)
		usleep(PAUSE_US);
	for (off_t i = 0; i < 3; i++)
		printf("%zd\n", ctu_pread(fs, fd, page, CTK_PAGE, i * (off_t)CTK_PAGE));
	return ctu_unmount(fs) != 0;
}
