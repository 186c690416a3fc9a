// SPDX-License-Identifier: MIT
/*
 * Adds a line to a file in a ctFS image, and prints the file. With libctu installed:
 *
 *	cc hello.c $(pkg-config --cflags --libs ctu) -o hello
 *	mkfs.ctfs --size 8M pm.img && ./hello pm.img
 */
#include <ctu.h>
#include <stdio.h>
#include <string.h>

static int greet(struct ctu_fs *fs)
{
	static const char line[] = "hello\n";
	char text[4096];
	ssize_t done;
	int fd = ctu_open(fs, "/greetings", O_RDWR | O_CREAT | O_APPEND, 0644);

	if (fd < 0)
		return fd;

	/* Once this returns the line is durable, and a crash before then leaves none of it. */
	done = ctu_write(fs, fd, line, strlen(line));
	if (done >= 0)
		done = ctu_pread(fs, fd, text, sizeof(text), 0);
	if (done >= 0)
		printf("%.*s", (int)done, text);
	ctu_close(fs, fd);
	return done < 0 ? (int)done : 0;
}

int main(int argc, char **argv)
{
	struct ctu_mount_options options = {.mode = CTU_STRICT};
	struct ctu_error error;
	struct ctu_fs *fs;
	int err;

	if (argc != 2) {
		fprintf(stderr, "usage: hello IMAGE\n");
		return 2;
	}
	if (ctu_mount(argv[1], &options, &fs, &error)) {
		fprintf(stderr, "%s: %s\n", argv[1], error.message);
		return 1;
	}
	err = greet(fs);
	if (err)
		fprintf(stderr, "/greetings: %s\n", strerror(-err));
	return ctu_unmount(fs) || err;
}
