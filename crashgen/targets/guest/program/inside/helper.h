/* SPDX-License-Identifier: MIT */
/*
 * crashgen-program runs in a guest, under the target's env and wrap, so it sees the directory just
 * as the user's program does, also where a preloaded library serves it.
 *
 *   crashgen-program trace DIR SHIM PROGRAM...    runs it, and tells of its markers and syncs
 *   crashgen-program pack DIR                     sends a copy of the directory
 *   crashgen-program unpack DIR                   fills an empty one with a copy that it asks for
 *   crashgen-program sync
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>
#include <sys/user.h>

#include "notes.h"

#define MAX_TEXT 4096

_Noreturn void die(const char *what, const char *path);
void note_send(enum note_kind kind, const void *bytes, size_t length);

void copy_pack(const char *directory);
void copy_unpack(const char *directory);

/* @shim is preloaded if another library is, and may be empty. Returns the program's status. */
int trace_program(const char *directory, const char *shim, char **argv);
/* The thread that has just stopped stands still until the worker has answered. */
void boundary_tell(enum note_kind kind, const char *text);

void calls_begin(const char *directory, bool has_shim);
/* At the start and at the end of each system call. */
void call_follow(pid_t thread, const struct user_regs_struct *call);
void sync_tell(const char *call, const char *path);

/* Reads up to @length bytes of a traced thread's memory, and says how many it got. */
size_t tracee_read(pid_t thread, unsigned long at, void *to, size_t length);
/* The same for a string, which is cut to fit. */
void tracee_text(pid_t thread, unsigned long at, char *to, size_t room);
/* These make each request in some code trap: see request.h. */
void tracee_arm(pid_t thread, unsigned long start, unsigned long length);
void tracee_arm_all(pid_t thread);
/* Whether a thread that has trapped, and would go on at @next, did so in a request. */
bool tracee_made_request(pid_t thread, unsigned long next);
