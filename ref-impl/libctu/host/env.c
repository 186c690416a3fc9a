// SPDX-License-Identifier: MIT
/* The environment of an ordinary process. */
#include <errno.h>
#include <limits.h>
#include <linux/futex.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/random.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "ctu_env.h"

#define ALIGNMENT 64U
#define NS_PER_SECOND 1000000000LL
#define LONGEST_WAIT_NS 20000000
#define SPIN_TRIES 64
#define PAUSES_PER_TRY 8

_Static_assert(sizeof(pthread_mutex_t) <= sizeof(struct ctu_lock), "a mutex fits");

/* The clock that Linux stamps files with. It moves once a scheduler tick. */
static int64_t host_now(void *context)
{
	struct timespec now;

	(void)context;
	clock_gettime(CLOCK_REALTIME_COARSE, &now);
	return now.tv_sec * NS_PER_SECOND + now.tv_nsec;
}

/* An image's UUID and hash seed need not be secret, so the clock does where getrandom is barred. */
static void host_random(void *context, void *buf, size_t len)
{
	uint64_t state = host_now(context);

	if (getrandom(buf, len, 0) == (ssize_t)len)
		return;
	for (size_t i = 0; i < len; i++) {
		state = state * 6364136223846793005ULL + 1;
		((uint8_t *)buf)[i] = state >> 56;
	}
}

/* calloc, unlike aligned_alloc and memset, leaves a large block untouched until it is used. */
static void *host_alloc(void *context, size_t size)
{
	char *block = calloc(1, size + ALIGNMENT);
	char *memory;

	(void)context;
	if (!block)
		return NULL;
	memory = block + ALIGNMENT - (uintptr_t)block % ALIGNMENT;
	((void **)memory)[-1] = block;
	return memory;
}

static void host_free(void *context, void *memory)
{
	(void)context;
	free(((void **)memory)[-1]);
}

static void host_lock_init(void *context, struct ctu_lock *lock)
{
	pthread_mutexattr_t attributes;

	(void)context;
	pthread_mutexattr_init(&attributes);
	pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
	pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
	pthread_mutex_init((pthread_mutex_t *)lock, &attributes);
	pthread_mutexattr_destroy(&attributes);
}

/* The mutex is usable again at once. If we die during the repair, the next holder is told too. */
static int host_locked(struct ctu_lock *lock, int result)
{
	if (result == EOWNERDEAD)
		pthread_mutex_consistent((pthread_mutex_t *)lock);
	return -result;
}

/*
 * An unlock wakes one waiter, and leaves it to that one to say that there are more. If it is killed
 * first, and a newcomer has taken the mutex, nobody wakes the rest. So they look again unasked.
 */
__attribute__((noinline)) static int host_lock_contended(struct ctu_lock *lock, int result)
{
	/* Most locks are held for less time than it takes to sleep and be woken. */
	for (int tries = 0; tries < SPIN_TRIES && result == EBUSY; tries++) {
		for (int i = 0; i < PAUSES_PER_TRY; i++)
			__builtin_ia32_pause();
		result = pthread_mutex_trylock((pthread_mutex_t *)lock);
	}
	while (result == EBUSY || result == ETIMEDOUT) {
		int64_t until = host_now(NULL) + LONGEST_WAIT_NS;
		const struct timespec deadline = {until / NS_PER_SECOND, until % NS_PER_SECOND};

		result = pthread_mutex_timedlock((pthread_mutex_t *)lock, &deadline);
	}
	return host_locked(lock, result);
}

static int host_lock(void *context, struct ctu_lock *lock)
{
	int result = pthread_mutex_trylock((pthread_mutex_t *)lock);

	(void)context;
	return result ? host_lock_contended(lock, result) : 0;
}

static int host_trylock(void *context, struct ctu_lock *lock)
{
	(void)context;
	return host_locked(lock, pthread_mutex_trylock((pthread_mutex_t *)lock));
}

static void host_unlock(void *context, struct ctu_lock *lock)
{
	(void)context;
	pthread_mutex_unlock((pthread_mutex_t *)lock);
}

static int host_wait(void *context, uint32_t *word, uint32_t value)
{
	const struct timespec limit = {.tv_nsec = LONGEST_WAIT_NS};

	(void)context;
	return syscall(SYS_futex, word, FUTEX_WAIT, value, &limit) && errno == EINTR ? -EINTR : 0;
}

static void host_wake_all(void *context, uint32_t *word)
{
	(void)context;
	syscall(SYS_futex, word, FUTEX_WAKE, INT_MAX);
}

const struct ctu_env *ctu_env_host(void)
{
	static const struct ctu_env env = {
		.now = host_now,
		.random = host_random,
		.alloc = host_alloc,
		.free = host_free,
		.lock_init = host_lock_init,
		.lock = host_lock,
		.trylock = host_trylock,
		.unlock = host_unlock,
		.wait = host_wait,
		.wake_all = host_wake_all,
	};

	return &env;
}
