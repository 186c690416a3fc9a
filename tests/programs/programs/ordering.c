// SPDX-License-Identifier: MIT
/*
 * Small programs whose verdicts turn on one rule of the model, or on the sampler.
 *
 *     ordering fill POOL SIZE COUNT      rep stos of COUNT elements of SIZE bytes, all ones
 *     ordering copy POOL BYTES           memcpy of that many bytes, all ones
 *     ordering whole POOL AT BYTES       checks that those bytes are all old or all new
 *     ordering publish POOL HOW          a value, then HOW, then its flag
 *     ordering batch POOL N NOISE BAD    N values and flags among NOISE counters; number BAD
 *                                        lacks its fence, and with BAD = N all of them do
 *     ordering flagged POOL              checks that each flag has its value
 */
#include <string.h>

#include "selftest.h"

#define SLOTS 128

struct line {
	volatile uint64_t word;
	char rest[56];
};

struct pool {
	struct line values[SLOTS];
	struct line flags[SLOTS];
	struct line counters[4 * SLOTS];
};

#define FILL(suffix)                                                                               \
	__asm__ volatile("rep stos" suffix : "+D"(to), "+c"(count) : "a"(-1L) : "memory")

static void fill(void *to, long size, long count)
{
	if (size == 1)
		FILL("b");
	if (size == 2)
		FILL("w");
	if (size == 4)
		FILL("l");
	if (size == 8)
		FILL("q");
}

static void copy(void *to, size_t size)
{
	static char ones[4 * PAGE];

	memcpy(to, memset(ones, 0xff, size), size);
}

static void write_back(struct line *line, uint64_t word)
{
	line->word = word;
	RUN("clwb (%0)", line);
}

static void publish(struct pool *pool, int fd, const char *how)
{
	pool->values[0].word = 5;
	if (strstr(how, "clwb"))
		RUN("clwb (%0)", pool);
	if (strstr(how, "clflush"))
		RUN("clflush (%0)", pool);
	if (strstr(how, "cpuid"))
		RUN("xor %%eax, %%eax; cpuid", pool);
	if (strstr(how, "rdtscp"))
		RUN("rdtscp", pool);
	if (strstr(how, "lock"))
		RUN("lock orl $0, (%%rsp)", pool);
	if (!strcmp(how, "syncfs"))
		NEED(!syncfs(fd));
	pool->flags[0].word = 1;
}

static void batch(struct pool *pool, long records, long noise, long bad)
{
	for (long i = 0; i < records; i++) {
		write_back(&pool->values[i], 5);
		if (bad != i && bad != records)
			RUN("sfence", pool);
		write_back(&pool->flags[i], 1);
		for (long n = 0; n < noise; n++)
			write_back(&pool->counters[n], i + 1);
		RUN("sfence", pool);
	}
}

static int has_bare_flag(const struct pool *pool)
{
	for (int i = 0; i < SLOTS; i++)
		if (pool->flags[i].word && pool->values[i].word != 5)
			return 1;
	return 0;
}

int main(int argc, char **argv)
{
	int fd = open_pool(argv + 1);
	char *bytes = map(NULL, sizeof(struct pool), MAP_SHARED, fd, 0);
	struct pool *pool = (struct pool *)bytes;
	long numbers[3] = {0};

	for (int i = 3; i < argc && i < 6; i++)
		numbers[i - 3] = strtol(argv[i], NULL, 10);
	if (!strcmp(argv[1], "whole"))
		return memcmp(bytes + numbers[0], bytes + numbers[0] + 1, numbers[1] - 1) != 0;
	if (!strcmp(argv[1], "flagged"))
		return has_bare_flag(pool);
	if (!strcmp(argv[1], "fill"))
		fill(pool, numbers[0], numbers[1]);
	if (!strcmp(argv[1], "copy"))
		copy(pool, numbers[0]);
	if (!strcmp(argv[1], "publish"))
		publish(pool, fd, argv[3]);
	if (!strcmp(argv[1], "batch"))
		batch(pool, numbers[0], numbers[1], numbers[2]);
	return 0;
}
