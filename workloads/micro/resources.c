// SPDX-License-Identifier: MIT
/* ctfs-resources: what a file system costs a small program. It runs under ctfs-timer. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "driver.h"

#define FILES 500

static bool starts_with(const char *text, const char *prefix)
{
	return !strncmp(text, prefix, strlen(prefix));
}

/* A library's shared state, as opposed to programs and to the data under @backing. */
static bool is_shared_state(const char *name, const char *backing)
{
	return name && !starts_with(name, backing) &&
	       (starts_with(name, "/SYSV") || starts_with(name, "/memfd:") ||
		starts_with(name, "/dev/shm/") || starts_with(name, "/dev/zero"));
}

static uint64_t dram_bytes(const char *backing)
{
	FILE *smaps = fopen("/proc/self/smaps", "r");
	char line[PATH_MAX + 128];
	bool shared = false;
	uint64_t kib = 0;

	if (!smaps)
		fail("open", "/proc/self/smaps");
	while (fgets(line, sizeof(line), smaps)) {
		const char *value = strchr(line, ' ');

		/* A mapping's first line is the one whose first word is no "Field:". */
		if (!value || value < strchrnul(line, ':'))
			shared = strstr(line, " rw-s ") &&
				 is_shared_state(strchr(line, '/'), backing);
		else if (starts_with(line, shared ? "Rss:" : "Anonymous:"))
			kib += strtoull(value, NULL, 10);
	}
	fclose(smaps);
	return kib << 10;
}

static void touch(const char *path, int flags)
{
	int fd = open(path, O_RDWR | flags, 0600);

	if (fd < 0 || close(fd))
		fail("open", path);
}

/* Negative @flags unlink. */
static uint64_t time_each(const char *dir, int flags)
{
	char path[PATH_MAX];
	uint64_t start = now_ns();

	for (unsigned int i = 0; i < FILES; i++) {
		make_path(path, "%s/%u", dir, i);
		if (flags >= 0)
			touch(path, flags);
		else if (unlink(path))
			fail("unlink", path);
	}
	return (now_ns() - start) / FILES;
}

int main(int argc, char **argv)
{
	const char *text = getenv("CTFS_TIMER_STARTED");
	uint64_t started, startup_ns, create_ns, open_ns, unlink_ns, dram;
	struct statvfs space;
	char path[PATH_MAX];

	if (argc != 3 || !text || !parse_number(text, &started))
		quit(STATUS_USAGE, "usage: ctfs-timer -- ctfs-resources DIR BACKING");
	if (statvfs(argv[1], &space))
		fail("statvfs", argv[1]);
	touch(make_path(path, "%s/first", argv[1]), O_CREAT | O_EXCL);
	startup_ns = now_ns() - started;

	create_ns = time_each(argv[1], O_CREAT | O_EXCL);
	open_ns = time_each(argv[1], 0);
	dram = dram_bytes(argv[2]);
	unlink_ns = time_each(argv[1], -1);
	errno = 0;
	if (!access(make_path(path, "%s/0", argv[1]), F_OK))
		fail("unlink", path);

	print_sample(&(struct sample){.calls = 1, .ns = startup_ns}, false);
	return print_measures("startup_ns", startup_ns, "dram_bytes", dram, "free_bytes",
			      (uint64_t)space.f_bavail * space.f_frsize, "create_ns", create_ns,
			      "open_ns", open_ns, "unlink_ns", unlink_ns, NULL);
}
