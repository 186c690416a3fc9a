/* SPDX-License-Identifier: MIT */
#pragma once

#include <stdint.h>

#include "entry.h"

#define PLAN_LIBRARIES 4
#define BUILD_ID_SIZE 20

/* Where the patches go. Finding that takes far longer than patching, so exec passes it on. */
struct plan {
	int library_count;
	struct planned_library {
		uint8_t build_id[BUILD_ID_SIZE];
		int first_site, site_count;
	} libraries[PLAN_LIBRARIES];
	struct planned_site {
		uint32_t syscall;      /* from the start of the library's code */
		uint8_t before, after; /* the bytes of the site on each side of it */
	} sites[STUB_COUNT];
};

extern struct plan own_plan;

/*
 * Sends the system calls of libc and the dynamic linker to trap_enter(). That is for speed: a site
 * that cannot be patched is left to the net. No other thread may be running.
 * @known may be NULL, or a plan for other libraries; it is kept.
 * If we are @early, libc is patched when the linker has loaded it.
 */
void patch_process(const struct plan *known, bool early);

/* The site of a call that a thread has begun and not yet made, by its registers; or else @rip. */
uintptr_t patch_site_of(uintptr_t rip, uintptr_t rcx, const uintptr_t *rsp);
