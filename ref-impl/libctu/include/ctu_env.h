/* SPDX-License-Identifier: MIT */
/*
 * libctu for test rigs: the one seam to the outside world, and images that live in memory.
 *
 * The file system reaches the clock, randomness, memory and locks only through struct ctu_env.
 * With the same answers from it, the same calls make the same stores.
 */
#ifndef CTU_ENV_H
#define CTU_ENV_H

#include "ctu.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Room for whatever the environment uses as a lock. It may lie in memory that processes share. */
struct ctu_lock {
	uint64_t opaque[5];
};

struct ctu_env {
	void *context;

	/*
	 * Nanoseconds since 1970. While it stands still, an append changes only the size and needs
	 * no log, so a rig should have it both move and stand between calls.
	 */
	int64_t (*now)(void *context);
	void (*random)(void *context, void *buf, size_t len);

	/* Zeroed memory, aligned to 64 bytes, or NULL. */
	void *(*alloc)(void *context, size_t size);
	void (*free)(void *context, void *memory);

	void (*lock_init)(void *context, struct ctu_lock *lock);
	/* 0, or -EOWNERDEAD: the lock is now held, and its last holder died with it. */
	int (*lock)(void *context, struct ctu_lock *lock);
	/* The same, or -EBUSY. */
	int (*trylock)(void *context, struct ctu_lock *lock);
	void (*unlock)(void *context, struct ctu_lock *lock);

	/*
	 * A futex, for calls that wait for a lock on a file; without one they give -ENOLCK. A wait
	 * returns 0 or -EINTR. It must end by itself before long, as a death wakes nobody.
	 */
	int (*wait)(void *context, uint32_t *word, uint32_t value);
	void (*wake_all)(void *context, uint32_t *word);
};

/* The default: the coarse real-time clock, getrandom, malloc, robust mutexes and futexes. */
const struct ctu_env *ctu_env_host(void);

/*
 * As ctu_mkfs() and ctu_mount(), on page-aligned memory that one mount has to itself. The options
 * must name an environment; without an owner or identity they mean user 0.
 *
 * Formatting writes only the pages that it uses. Mounting recovers in place and does not run fsck:
 * call ctu_check() before trusting the image. Nothing is kept outside the image and the
 * environment's memory, so to "crash" a mount, drop that memory.
 */
int ctu_mkfs_memory(void *image, const struct ctu_mkfs_options *options, struct ctu_error *error);
int ctu_mount_memory(void *image, uint64_t size, const struct ctu_mount_options *options,
		     struct ctu_fs **fs, struct ctu_error *error);

/* Frees a mount without one more store to its image, as if the process had died. */
void ctu_abandon(struct ctu_fs *fs);

/* fsck of a mounted image on which no call is running. Stores nothing. 0 or -EUCLEAN. */
int ctu_check(struct ctu_fs *fs, ctu_problem_fn *report, void *context, struct ctu_census *census);

/* Where a byte of a file lies. */
struct ctu_place {
	int level;        /* of the file's partition; -1 if it has none */
	uint64_t address; /* virtual */
	int64_t physical; /* offset in the image; -1 in a hole */
};

int ctu_locate(struct ctu_fs *fs, int fd, off_t offset, struct ctu_place *out);

/* The instructions chosen for this processor, such as "clwb" and "avx2". */
const char *ctu_flush_name(void);
const char *ctu_copy_name(void);

#ifdef __cplusplus
}
#endif

#endif
