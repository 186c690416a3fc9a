/* SPDX-License-Identifier: MIT */
/*
 * Room for the thread-local data of a program's libraries. If we come by LD_AUDIT, the dynamic
 * linker has sized each thread's block before it sees them, and gives up if they do not fit. So we
 * add up their needs as they are loaded. If there is too little room, we start the program again
 * and ask for more. None of its code has run by then.
 */
#pragma once

#include <stddef.h>

#define TUNABLES_VARIABLE "GLIBC_TUNABLES"
#define TLS_ROOM_TUNABLE "glibc.rtld.optional_static_tls"

/* The bytes to ask for, while the program is being started again; or else 0. */
extern size_t tls_room_wanted;

/* @asked is what the last start wanted. This takes that request out of the environment. */
void tls_room_start(char **argv, size_t asked);

/* For each library that the linker loads. It may not return. */
void tls_room_count(const char *path);
