// SPDX-License-Identifier: MIT
/*
 * Threads on shared files and directories, for ThreadSanitizer. With --hide-locks it is kept from
 * seeing libctu's locks, and must then find a race.
 */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <unistd.h>

#include "ctk/pm.h"
#include "ctu_env.h"
#include "ctu_posix.h"

#define THREADS 4
#define CALLS 6000
#define SHARED_FDS 3
#define MOST_BYTES 20000

/* The sanitizer cannot see streaming stores, so plain ones stand in. */

void pm_flush(const void *addr, size_t len)
{
	(void)addr;
	(void)len;
}

void pm_drain(void) {}

void pm_stream_copy(void *dst, const void *src, size_t len)
{
	memcpy(dst, src, len);
}

void pm_stream_zero(void *dst, size_t len)
{
	memset(dst, 0, len);
}

void pm_stream64(uint64_t *dst, uint64_t value)
{
	*dst = value;
}

size_t pm_skip_zeros(const uint64_t *words, size_t count)
{
	size_t at = 0;

	while (at < count && !words[at])
		at++;
	return at;
}

__attribute__((no_sanitize("thread"))) static int hidden_trylock(void *context,
								 struct ctu_lock *lock)
{
	uint64_t held = 1;

	(void)context;
	__asm__ volatile("xchg %0, %1" : "+r"(held), "+m"(lock->opaque[0]) : : "memory");
	return held ? -EBUSY : 0;
}

static int hidden_lock(void *context, struct ctu_lock *lock)
{
	while (hidden_trylock(context, lock))
		sched_yield();
	return 0;
}

__attribute__((no_sanitize("thread"))) static void hidden_unlock(void *context,
								 struct ctu_lock *lock)
{
	(void)context;
	*(volatile uint64_t *)lock->opaque = 0;
}

static struct ctu_fs *fs;
static int shared_fds[SHARED_FDS];

static const char *some_path(unsigned int *seed)
{
	static const char *const paths[] = {"a", "b", "c", "a/a", "a/b", "b/a", "b/a/..", "d/f"};

	return paths[rand_r(seed) % (sizeof(paths) / sizeof(*paths))];
}

static long call_on_names(unsigned int *seed)
{
	const struct ctu_at from = {shared_fds[0], some_path(seed), NULL};
	const struct ctu_at to = {CTU_ROOT, some_path(seed), NULL};
	struct ctu_identity who = {.gid = rand_r(seed) % 4};
	struct statfs space;
	struct stat status;

	switch (rand_r(seed) % 10) {
	case 0:
		return ctu_mkdirat(fs, &from, 0755);
	case 1:
		return ctu_unlinkat(fs, &from, AT_REMOVEDIR);
	case 2:
		return ctu_unlinkat(fs, &from, 0);
	case 3:
		return ctu_renameat(fs, &from, &to, rand_r(seed) % 3);
	case 4:
		return ctu_linkat(fs, &from, &to, 0);
	case 5:
		return ctu_symlinkat(fs, to.path, &from);
	case 6:
		return ctu_fchmodat(fs, &from, 0700, 0);
	case 7:
		return ctu_set_identity(fs, &who);
	case 8:
		return ctu_statfs(fs, &space);
	default:
		return ctu_fstatat(fs, &from, &status, 0);
	}
}

static long call_on_file(unsigned int *seed, int fd, char *buf)
{
	struct flock range = {.l_type = rand_r(seed) % 3, .l_start = rand_r(seed) % 9, .l_len = 3};
	size_t len = 1 + rand_r(seed) % MOST_BYTES;
	off_t offset = rand_r(seed) % (1 << (10 + rand_r(seed) % 10));
	void *memory;

	switch (rand_r(seed) % 11) {
	case 0:
		return ctu_read(fs, fd, buf, len);
	case 1:
		return ctu_write(fs, fd, buf, len);
	case 2:
		return ctu_pwrite(fs, fd, buf, len, offset);
	case 3:
		return ctu_ftruncate(fs, fd, offset);
	case 4:
		return ctu_lseek(fs, fd, 0, SEEK_SET);
	case 5:
		return ctu_getdents(fs, fd, buf, len);
	case 6:
		return ctu_directory_path(fs, fd, buf, len);
	case 7:
		return ctu_lock_range(fs, fd, rand_r(seed) % 2 ? F_SETLK : F_OFD_SETLK, &range);
	case 8:
		return ctu_flock(fs, fd, LOCK_EX | LOCK_NB);
	case 9:
		return ctu_setfl(fs, fd, rand_r(seed) % 2 ? O_APPEND : 0);
	default:
		if (ctu_mmap(fs, NULL, len, PROT_READ, MAP_SHARED, fd, 0, &memory))
			return -ENODEV;
		return ctu_munmap(fs, memory, len);
	}
}

static void *run_calls(void *argument)
{
	unsigned int *seed = argument;
	char buf[MOST_BYTES] = {0};
	unsigned int worked = 0;

	for (int i = 0; i < CALLS; i++) {
		int shared = shared_fds[rand_r(seed) % SHARED_FDS];
		int flags = rand_r(seed) % 2 ? O_RDWR | O_CREAT : O_RDONLY;
		int fd = i % 2 ? ctu_dup(fs, shared) : ctu_open(fs, some_path(seed), flags, 0644);

		worked += call_on_names(seed) >= 0;
		worked += call_on_file(seed, shared, buf) >= 0;
		worked += call_on_file(seed, fd, buf) >= 0;
		ctu_close(fs, fd);
	}
	return worked > CALLS / 2 ? argument : NULL;
}

static bool run_threads(void)
{
	unsigned int seeds[THREADS];
	pthread_t threads[THREADS];
	bool good = true;

	shared_fds[0] = ctu_open(fs, "/", O_RDONLY, 0);
	shared_fds[1] = ctu_open(fs, "/one", O_RDWR | O_CREAT, 0644);
	shared_fds[2] = ctu_open(fs, "/one", O_RDWR, 0);
	for (unsigned int i = 0; i < THREADS; i++) {
		seeds[i] = i;
		pthread_create(&threads[i], NULL, run_calls, &seeds[i]);
	}
	for (unsigned int i = 0; i < THREADS; i++) {
		void *result;

		pthread_join(threads[i], &result);
		good = good && result;
	}
	return good && !ctu_check(fs, NULL, NULL, NULL) && !ctu_unmount(fs);
}

int main(int argc, char **argv)
{
	const struct ctu_identity root = {0};
	struct ctu_mkfs_options mkfs = {.size = 64 << 20, .flags = CTU_MKFS_FORCE, .owner = &root};
	struct ctu_env env = *ctu_env_host();
	struct ctu_mount_options options = {.identity = &root, .env = &env};
	char path[32];

	if (argc > 1 && strcmp(argv[1], "--hide-locks") == 0) {
		env.lock_init = hidden_unlock;
		env.lock = hidden_lock;
		env.trylock = hidden_trylock;
		env.unlock = hidden_unlock;
	}
	(void)snprintf(path, sizeof(path), "/proc/self/fd/%d", memfd_create("image", 0));
	for (options.mode = CTU_SYNC; options.mode <= CTU_STRICT; options.mode++) {
		struct ctu_error error = {"too few calls worked, or fsck is not clean"};

		if (ctu_mkfs(path, &mkfs, &error) || ctu_mount(path, &options, &fs, &error) ||
		    !run_threads()) {
			(void)fprintf(stderr, "%s\n", error.message);
			return 1;
		}
	}
	return 0;
}
