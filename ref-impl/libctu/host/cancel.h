/* SPDX-License-Identifier: MIT */
/* Many of libc's calls end a cancelled thread. That must not happen under our locks. */
#pragma once

#include <pthread.h>

/* Returns what cancel_allow() needs. */
static inline int cancel_forbid(void)
{
	int before = 0;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &before);
	return before;
}

static inline void cancel_allow(int before)
{
	pthread_setcancelstate(before, &before);
}
