/* SPDX-License-Identifier: MIT */
/* As much of x86-64's encoding as it takes to find instructions and to move simple ones. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define JUMP_ALWAYS 16
#define NOT_A_JUMP (-1)

struct insn {
	unsigned int len;
	bool movable; /* it goes on to the next, and leaves rsp alone */
	bool returns;
	bool branches;
	int condition;         /* of a jump: its four bits, or JUMP_ALWAYS; else NOT_A_JUMP */
	int32_t distance;      /* of a branch or of an address relative to rip, from its end */
	unsigned int rip_part; /* where such an address lies in it, or 0 */
};

/* False for an instruction that is unknown, or that does not end by @end. */
bool x86_decode(const uint8_t *code, const uint8_t *end, struct insn *out);

/* The next two bytes that read as `syscall`, be they an instruction or not; or NULL. */
const uint8_t *x86_find_syscall_bytes(const uint8_t *from, const uint8_t *end);
