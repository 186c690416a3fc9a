// SPDX-License-Identifier: MIT
/* The memory of a traced thread. /proc/PID/mem can write even to code, as a debugger must. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "helper.h"
#include "request.h"

#define LENGTH(text) (sizeof(text) - 1)

static int memory_open(pid_t thread)
{
	char path[32];

	snprintf(path, sizeof(path), "/proc/%d/mem", thread);
	return open(path, O_RDWR | O_CLOEXEC);
}

size_t tracee_read(pid_t thread, unsigned long at, void *to, size_t length)
{
	const int memory = memory_open(thread);
	ssize_t count;

	if (memory < 0)
		return 0;
	count = pread(memory, to, length, (off_t)at);
	close(memory);
	return count < 0 ? 0 : count;
}

void tracee_text(pid_t thread, unsigned long at, char *to, size_t room)
{
	const size_t step = 256;
	size_t done = 0, count;

	do {
		const size_t left = room - 1 - done;

		count = tracee_read(thread, at + done, to + done, left < step ? left : step);
		done += count;
	} while (count && !memchr(to + done - count, 0, count));
	to[done] = 0;
}

/* Each piece overlaps the last, so that a request across two of them is found. */
void tracee_arm(pid_t thread, unsigned long start, unsigned long length)
{
	static const char request[] = REQUEST_PREAMBLE REQUEST_EXCHANGE;
	static char piece[1 << 16];
	const int memory = memory_open(thread);

	if (memory < 0)
		return; /* It has been killed. */
	for (unsigned long at = start; at < start + length; at += sizeof(piece) - LENGTH(request)) {
		const unsigned long left = start + length - at;
		const ssize_t count = pread(memory, piece,
					    left < sizeof(piece) ? left : sizeof(piece), (off_t)at);

		if (count <= 0)
			break;
		for (char *found = piece;
		     (found = memmem(found, piece + count - found, request, LENGTH(request)));
		     found++)
			if (pwrite(memory, REQUEST_BREAKPOINT, LENGTH(REQUEST_BREAKPOINT),
				   (off_t)(at + (found - piece) + LENGTH(REQUEST_PREAMBLE))) < 0)
				die("set a breakpoint at", "a marker");
	}
	close(memory);
}

void tracee_arm_all(pid_t thread)
{
	char path[32], *line = NULL;
	size_t room = 0;
	FILE *maps;

	snprintf(path, sizeof(path), "/proc/%d/maps", thread);
	maps = fopen(path, "re");
	if (!maps)
		return;
	/* "START-END r-xp OFFSET DEVICE INODE PATH" */
	while (getline(&line, &room, maps) > 0) {
		char *rest;
		const unsigned long start = strtoul(line, &rest, 16);
		const unsigned long end = strtoul(rest + 1, &rest, 16);

		if (!strncmp(rest + 3, "xp", 2) && strchr(rest, '/'))
			tracee_arm(thread, start, end - start);
	}
	free(line);
	fclose(maps);
}

bool tracee_made_request(pid_t thread, unsigned long next)
{
	static const char armed[] = REQUEST_PREAMBLE REQUEST_BREAKPOINT;
	char found[LENGTH(armed)];

	return tracee_read(thread, next - sizeof(found), found, sizeof(found)) == sizeof(found) &&
	       !memcmp(found, armed, sizeof(found));
}
