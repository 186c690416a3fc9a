/* SPDX-License-Identifier: MIT */
/*
 * The net under the patches. With Syscall User Dispatch, the kernel makes a thread's system call
 * only if the instruction lies in this library, or if the thread is inside us. For any other it
 * raises SIGSYS, and our handler returns to entry_from_stub, as if the site had been patched. So
 * the handler is over before the call begins, and there is only one way through.
 */
#pragma once

#include <ucontext.h>

#include "state.h"

/*
 * Each new thread and process needs this. A @bare thread is never inside. It ends the process with
 * a message if it cannot.
 */
void net_spread(bool bare);

/* If this SIGSYS is the net's, sends the thread on to trap_enter() and returns true. */
bool net_catch(const siginfo_t *info, ucontext_t *context);
