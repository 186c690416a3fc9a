/* SPDX-License-Identifier: MIT */
/*
 * The guest and the worker take turns, hundreds of times for each crash state. Most turns are
 * shorter than it takes to sleep and be woken, so a side first yields its processor for a while.
 * That costs nothing if the other side runs on the same one, and little if it does not.
 */
#pragma once

#include <linux/futex.h>
#include <sched.h>
#include <stdbool.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "desk_format.h"

#define TURN_YIELDS 200

static inline bool turn_is(const struct desk_head *head, enum desk_side side)
{
	return __atomic_load_n(&head->turn, __ATOMIC_SEQ_CST) == side;
}

static inline void turn_give(struct desk_head *head, enum desk_side to)
{
	__atomic_store_n(&head->turn, to, __ATOMIC_SEQ_CST);
	if (__atomic_load_n(&head->asleep[to], __ATOMIC_SEQ_CST))
		syscall(SYS_futex, &head->turn, FUTEX_WAKE, 1, NULL, NULL, 0);
}

/* Whether @side has the turn. A signal ends the wait early. With no @limit there is none. */
static inline bool turn_await(struct desk_head *head, enum desk_side side,
			      const struct timespec *limit)
{
	for (int i = 0; i < TURN_YIELDS; i++) {
		if (turn_is(head, side))
			return true;
		sched_yield();
	}
	__atomic_store_n(&head->asleep[side], 1, __ATOMIC_SEQ_CST);
	syscall(SYS_futex, &head->turn, FUTEX_WAIT, side == DESK_GUEST ? DESK_WORKER : DESK_GUEST,
		limit, NULL, 0);
	__atomic_store_n(&head->asleep[side], 0, __ATOMIC_SEQ_CST);
	return turn_is(head, side);
}
