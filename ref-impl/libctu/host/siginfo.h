/* SPDX-License-Identifier: MIT */
/* What a handler of SIGBUS or SIGSEGV must know for ctu_mapping_signal(). preload/ has one too. */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <ucontext.h>

/* Whether the signal is of a kind that a page of a mapped file raises. */
static inline bool siginfo_may_be_mended(int number, const siginfo_t *info)
{
	return number == SIGBUS ? info->si_code == BUS_ADRERR
				: number == SIGSEGV && info->si_code == SEGV_ACCERR;
}

/* Whether it comes again if the handler returns. One that tells of a machine check need not. */
static inline bool siginfo_comes_again(int number, const siginfo_t *info)
{
	return info->si_code > 0 && (number != SIGBUS || info->si_code < BUS_MCEERR_AR);
}

static inline bool siginfo_was_store(const ucontext_t *context)
{
	return context->uc_mcontext.gregs[REG_ERR] & 2; /* the W bit of x86's error code */
}
