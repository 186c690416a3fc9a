/* SPDX-License-Identifier: MIT */
/* For programs that know nothing of ctFS, and run as `PROGRAM CASE DIRECTORY`. */
#pragma once

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static inline void expect_at(int holds, const char *text, const char *file, int line)
{
	if (holds)
		return;
	fprintf(stderr, "%s:%d: not true: %s (errno: %s)\n", file, line, text, strerror(errno));
	_exit(1);
}

#define EXPECT(condition) expect_at(!!(condition), #condition, __FILE__, __LINE__)
#define EXPECT_ERROR(call, error) EXPECT((long)(call) == -1 && errno == (error))

struct named_case {
	const char *name;
	void (*run)(void);
};

static inline int run_case(int argc, char **argv, const struct named_case *cases, size_t count)
{
	for (size_t i = 0; argc == 3 && i < count; i++) {
		if (strcmp(cases[i].name, argv[1]) != 0)
			continue;
		EXPECT(chdir(argv[2]) == 0);
		cases[i].run();
		return 0;
	}
	fprintf(stderr, "usage: %s CASE DIRECTORY\n", argv[0]);
	return 2;
}
