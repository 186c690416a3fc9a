// SPDX-License-Identifier: MIT
/* mkfs.ctfs: makes an empty image. */
#include <ctype.h>
#include <getopt.h>
#include <linux/magic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tool.h"

#define HUGE_PAGE (2UL << 20)
#ifndef MADV_COLLAPSE
#define MADV_COLLAPSE 25 /* Linux 6.1 */
#endif

static const char usage[] =
	"usage: mkfs.ctfs IMAGE --size SIZE [--force]\n"
	"\n"
	"Makes the file IMAGE, with an empty ctFS in it. With --force, IMAGE may be a\n"
	"block device or devdax, and without --size all of it is used.\n"
	"\n"
	"  -s, --size SIZE  from 1M to 16T, such as 64M or 1GiB\n"
	"  -f, --force      replace IMAGE if it exists\n";

/* Whole numbers, with K, M, G or T for powers of 1024, and then B or iB if the user likes. */
static bool parse_size(const char *text, uint64_t *size)
{
	static const char units[] = "kmgt";
	const char *unit;
	unsigned int shift = 0;
	char *rest;

	if (!isdigit((unsigned char)*text))
		return false;
	*size = strtoull(text, &rest, 10);
	rest += strspn(rest, " ");
	unit = *rest ? strchr(units, tolower((unsigned char)*rest)) : NULL;
	if (unit) {
		shift = 10 * (unit - units + 1);
		rest += strcasecmp(rest + 1, "ib") == 0 ? 2 : 1;
	}
	/* What would overflow is left too large, for ctu_mkfs() to refuse. */
	*size = *size > UINT64_MAX >> shift ? UINT64_MAX : *size << shift;
	return !*rest || strcasecmp(rest, "b") == 0;
}

/*
 * DAX maps an image by 2 MiB. In tmpfs, each process would take a fault for each 4 KiB instead,
 * unless we ask for huge pages. A kernel that has none to give is no error.
 */
static void ask_for_huge_pages(const char *path)
{
	int fd = open(path, O_RDWR);
	struct statfs place;
	struct stat file;

	if (fd < 0)
		return;
	if (!fstat(fd, &file) && S_ISREG(file.st_mode) && !fstatfs(fd, &place) &&
	    place.f_type == TMPFS_MAGIC) {
		size_t size = file.st_size;
		char *area =
			mmap(NULL, size + HUGE_PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
		char *aligned = area + -(uintptr_t)area % HUGE_PAGE;

		if (area != MAP_FAILED && mmap(aligned, size, PROT_READ | PROT_WRITE,
					       MAP_SHARED | MAP_FIXED, fd, 0) != MAP_FAILED)
			madvise(aligned, size, MADV_COLLAPSE);
	}
	close(fd);
}

int main(int argc, char **argv)
{
	static const struct option flags[] = {
		{"size", required_argument, NULL, 's'},
		{"force", no_argument, NULL, 'f'},
		{"help", no_argument, NULL, 'h'},
		{0},
	};
	struct ctu_mkfs_options options = {0};
	const char *size = NULL;
	struct ctu_error error;
	int flag, err;

	while ((flag = getopt_long(argc, argv, "s:fh", flags, NULL)) != -1) {
		if (flag == 's') {
			size = optarg;
		} else if (flag == 'f') {
			options.flags |= CTU_MKFS_FORCE;
		} else {
			fputs(usage, flag == 'h' ? stdout : stderr);
			return flag == 'h' ? TOOL_OK : TOOL_BAD_INPUT;
		}
	}
	if ((!size && !options.flags) || optind != argc - 1) {
		fputs(usage, stderr);
		return TOOL_BAD_INPUT;
	}
	if (size && !parse_size(size, &options.size)) {
		fprintf(stderr, "mkfs.ctfs: '%s' is not a size; write it like 64M or 1GiB\n", size);
		return TOOL_BAD_INPUT;
	}

	err = ctu_mkfs(argv[optind], &options, &error);
	if (err)
		return tool_fail("mkfs.ctfs", argv[optind], err, &error);
	ask_for_huge_pages(argv[optind]);
	printf("%s: made an empty ctFS\n", argv[optind]);
	return TOOL_OK;
}
