// SPDX-License-Identifier: MIT
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

#include "helper.h"

void die(const char *what, const char *path)
{
	fprintf(stderr, "cannot %s %s: %s\n", what, path, strerror(errno));
	exit(EXIT_FAILURE);
}

void note_send(enum note_kind kind, const void *bytes, size_t length)
{
	char first = (char)kind;
	const struct iovec parts[] = {{&first, 1}, {(void *)bytes, length}};

	if (writev(NOTE_DESCRIPTOR, parts, 2) < 0)
		die("reach", "the worker");
}

int main(int argc, char **argv)
{
	if (argc > 4 && !strcmp(argv[1], "trace")) {
		const uint32_t status = trace_program(argv[2], argv[3], argv + 4);

		note_send(NOTE_ENDED, &status, sizeof(status));
	} else if (argc == 3 && !strcmp(argv[1], "pack")) {
		copy_pack(argv[2]);
	} else if (argc == 3 && !strcmp(argv[1], "unpack")) {
		copy_unpack(argv[2]);
	} else if (argc == 2 && !strcmp(argv[1], "sync")) {
		sync();
	} else {
		fputs("crashgen-program is for crashgen-worker to start\n", stderr);
		return 2;
	}
	return EXIT_SUCCESS;
}
