/* SPDX-License-Identifier: MIT */
/*
 * The three signals that we live by: SIGSEGV and SIGBUS tell of a bad address or of a page to map,
 * and SIGSYS of a call that has fallen into the net. If one of them is blocked when the processor
 * raises it, the kernel kills the process. So we keep them open, and note for each thread which of
 * them the program takes to be blocked. One that is sent meanwhile is held back by us.
 */
#pragma once

#include "state.h"

#define KEPT_OPEN (signal_bit(SIGSEGV) | signal_bit(SIGBUS) | signal_bit(SIGSYS))

/* Sets the mask as the program is to know it. */
void mask_set(uint64_t mask);

/* Has the kernel keep the whole mask and the held signals, for a call that depends on them. */
void mask_hand_over(void);
/* Opens those of the three that the kernel blocks, and notes them as blocked. */
void mask_take_back(void);

/* Keeps one of the three until mask_release_held() finds that the program lets it in. */
void mask_hold(int number, const siginfo_t *info);
void mask_release_held(void);
