// SPDX-License-Identifier: MIT
/*
 * Futexes in a mapped file, on which processes share mutexes. The kernel tells one from another by
 * its page of the page cache, and the module's pages have none. There a wait is a short sleep,
 * which the futex's user must be ready for in any case, and a wake has nobody to wake.
 */
#include <time.h>

#include "mappings.h"

#define NAP_NS 200000
#define NS_PER_SECOND 1000000000L

static long nanoseconds_of(const struct timespec *time)
{
	return time->tv_sec > INT32_MAX * 4L ? INT64_MAX / 2
					     : time->tv_sec * NS_PER_SECOND + time->tv_nsec;
}

static long nanoseconds_now(int command)
{
	struct timespec now = {0};

	kernel(SYS_clock_gettime, command & FUTEX_CLOCK_REALTIME ? CLOCK_REALTIME : CLOCK_MONOTONIC,
	       &now);
	return nanoseconds_of(&now);
}

static long futex_poll(const volatile uint32_t *word, int command, uint32_t value,
		       const struct timespec *given)
{
	const struct timespec nap = {.tv_nsec = NAP_NS};
	struct timespec limit = {0};
	long err = given ? user_get(&limit, given, sizeof(limit)) : 0;
	long deadline = nanoseconds_of(&limit) +
			((command & FUTEX_CMD_MASK) == FUTEX_WAIT ? nanoseconds_now(command) : 0);

	if (!err && *word != value)
		return -EAGAIN;
	while (!err && *word == value) {
		if (given && nanoseconds_now(command) >= deadline)
			return -ETIMEDOUT;
		err = blocking(SYS_nanosleep, &nap);
	}
	return err == -EINTR && !self.interrupted ? 0 : err;
}

long futex_in_mapping(const struct request *request)
{
	uint32_t *word = (uint32_t *)request->arg[0];
	int command = (int)request->arg[1];

	if (ctu_mapping_is_ready(fs, word, sizeof(*word), true) ||
	    (user_writable(word, sizeof(*word)) && user_readable(word, sizeof(*word))))
		return RESULT_PASS;
	/* Waking nobody tells whether the kernel knows the page. */
	if ((command & FUTEX_PRIVATE_FLAG) ||
	    kernel(SYS_futex, word, FUTEX_REQUEUE, 0, 0, word) != -EFAULT)
		return RESULT_PASS;

	switch (command & FUTEX_CMD_MASK) {
	case FUTEX_WAIT:
	case FUTEX_WAIT_BITSET:
		return futex_poll(word, command, request->arg[2],
				  (const struct timespec *)request->arg[3]);
	case FUTEX_WAKE:
	case FUTEX_WAKE_BITSET:
		return 0;
	default:
		return -ENOSYS;
	}
}
