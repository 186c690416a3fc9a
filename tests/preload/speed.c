// SPDX-License-Identifier: MIT
/*
 * Times plain POSIX calls in a directory, for scripts/exec_speed.py. It prints "NAME NANOSECONDS"
 * for each kind of call, and checks what it reads.
 */
#include <fcntl.h>
#include <pthread.h>
#include <stdint.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>

#include "expect.h"

#define BLOCK 4096
#define BLOCKS 65536 /* in a file: 256 MiB */
#define CACHED_BLOCKS 2048
#define NAMES 50000
#define LOOKUPS 500000
#define SMALL_CALLS 200000
#define THREAD_BLOCKS 16384
#define THREAD_CALLS 400000

static double now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return (double)time.tv_sec * 1e9 + (double)time.tv_nsec;
}

static void report(const char *name, double began, long calls)
{
	printf("%s %.1f\n", name, (now() - began) / (double)calls);
}

static uint64_t random_below(uint64_t *state, uint64_t limit)
{
	*state = *state * 6364136223846793005ULL + 1442695040888963407ULL;
	return (*state >> 33) % limit;
}

/* Each block starts with its number. */
static int file_fill(const char *name, uint64_t blocks)
{
	_Alignas(BLOCK) uint64_t block[BLOCK / 8] = {0};
	int fd = open(name, O_RDWR | O_CREAT | O_EXCL, 0644);

	for (block[0] = 0; block[0] < blocks; block[0]++)
		EXPECT(write(fd, block, BLOCK) == BLOCK);
	return fd;
}

static void file_read(int fd, uint64_t blocks, long calls)
{
	_Alignas(BLOCK) uint64_t block[BLOCK / 8];
	uint64_t state = 1;

	while (calls--) {
		uint64_t number = random_below(&state, blocks);

		EXPECT(pread(fd, block, BLOCK, number * BLOCK) == BLOCK && block[0] == number);
	}
}

static void file_write(int fd, uint64_t blocks, long calls)
{
	_Alignas(BLOCK) uint64_t block[BLOCK / 8] = {0};
	uint64_t state = 2;

	while (calls--) {
		block[0] = random_below(&state, blocks);
		EXPECT(pwrite(fd, block, BLOCK, block[0] * BLOCK) == BLOCK);
	}
}

static void time_data(void)
{
	double began = now();
	int fd = file_fill("data", BLOCKS);

	report("append", began, BLOCKS);
	began = now();
	file_write(fd, BLOCKS, 2 * BLOCKS);
	report("random-write", began, 2 * BLOCKS);
	began = now();
	file_read(fd, BLOCKS, 2 * BLOCKS);
	report("random-read", began, 2 * BLOCKS);
	began = now();
	file_read(fd, CACHED_BLOCKS, 2 * BLOCKS);
	report("cached-read", began, 2 * BLOCKS);
	EXPECT(close(fd) == 0 && unlink("data") == 0);
}

/* Not by printf, which would cost as much as a lookup. */
static const char *name_of(uint64_t number)
{
	static char name[] = "file-0000000";

	for (char *digit = name + sizeof(name) - 2; *digit != '-'; number /= 10)
		*digit-- = (char)('0' + number % 10);
	return name;
}

static void names_make(long from, long to)
{
	for (long i = from; i < to; i++)
		EXPECT(close(open(name_of(i), O_WRONLY | O_CREAT | O_EXCL, 0644)) == 0);
}

static void names_look_up(const char *what, long names, long calls)
{
	double began = now();
	uint64_t state = 3;
	struct stat status;

	for (long i = 0; i < calls; i++)
		EXPECT(stat(name_of(random_below(&state, names)), &status) == 0);
	report(what, began, calls);
}

static void time_names(void)
{
	double began = now();

	names_make(0, NAMES);
	report("create", began, NAMES);
	names_look_up("stat", NAMES, NAMES);
	began = now();
	for (long i = 0; i < NAMES; i++)
		EXPECT(unlink(name_of(i)) == 0);
	report("unlink", began, NAMES);
}

static void time_lookups(void)
{
	names_make(0, 1000);
	names_look_up("lookup-thousand", 1000, LOOKUPS);
	names_make(1000, 1000000);
	names_look_up("lookup-million", 1000000, LOOKUPS);
}

static void *thread_work(void *fd)
{
	file_write(*(int *)fd, THREAD_BLOCKS, THREAD_CALLS / 2);
	file_read(*(int *)fd, THREAD_BLOCKS, THREAD_CALLS / 2);
	return NULL;
}

static void time_threads(void)
{
	int fds[2] = {file_fill("first", THREAD_BLOCKS), file_fill("second", THREAD_BLOCKS)};

	for (int count = 1; count <= 2; count++) {
		double began = now();
		pthread_t threads[2];

		for (int i = 0; i < count; i++)
			EXPECT(pthread_create(&threads[i], NULL, thread_work, &fds[i]) == 0);
		for (int i = 0; i < count; i++)
			EXPECT(pthread_join(threads[i], NULL) == 0);
		report(count == 1 ? "one-thread" : "two-threads", began, count * THREAD_CALLS);
	}
}

/* What catching costs: a call that is the host's, and one that does not come through libc. */
static void time_catching(void)
{
	long fd = file_fill("small", 1);
	double began = now();

	for (long i = 0; i < SMALL_CALLS; i++)
		EXPECT(getppid() > 0);
	report("host-call", began, SMALL_CALLS);
	began = now();
	for (long i = 0; i < SMALL_CALLS; i++) {
		long result = SYS_lseek;

		__asm__ volatile("syscall"
				 : "+a"(result)
				 : "D"(fd), "S"(0L), "d"(SEEK_END)
				 : "rcx", "r11");
		EXPECT(result == BLOCK);
	}
	report("own-call", began, SMALL_CALLS);
	EXPECT(close((int)fd) == 0 && unlink("small") == 0);
}

int main(int argc, char **argv)
{
	static const struct named_case cases[] = {
		{"data", time_data},       {"names", time_names},       {"lookups", time_lookups},
		{"threads", time_threads}, {"catching", time_catching},
	};

	return run_case(argc, argv, cases, sizeof(cases) / sizeof(*cases));
}
