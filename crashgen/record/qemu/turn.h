/* SPDX-License-Identifier: MIT */
/*
 * The guest and the worker take turns, hundreds of times for each crash state. The side that waits
 * sleeps on a futex. It does not spin or yield: beside any busy process, that would cost a time
 * slice for each turn. pairing.h keeps the sleeps cheap.
 */
#pragma once

#include <linux/futex.h>
#include <stdbool.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "desk_format.h"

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
	if (turn_is(head, side))
		return true;
	__atomic_store_n(&head->asleep[side], 1, __ATOMIC_SEQ_CST);
	syscall(SYS_futex, &head->turn, FUTEX_WAIT, side == DESK_GUEST ? DESK_WORKER : DESK_GUEST,
		limit, NULL, 0);
	__atomic_store_n(&head->asleep[side], 0, __ATOMIC_SEQ_CST);
	return turn_is(head, side);
}
