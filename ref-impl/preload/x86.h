/* SPDX-License-Identifier: MIT */
/* As much of x86-64's encoding as it takes to find instructions and to move simple ones. */
#ifndef PRELOAD_X86_H
#define PRELOAD_X86_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct insn {
	unsigned int len;
	bool movable; /* it does the same at any address, and leaves rsp alone */
	bool returns;
	bool branches;
	int32_t distance; /* of a branch, from its end */
};

/* False for an instruction that is unknown, or that does not end by @end. */
bool x86_decode(const uint8_t *code, const uint8_t *end, struct insn *out);

/* The constant that the instruction at @code loads into eax or rax, or -1 if it is another. */
long x86_loaded_number(const uint8_t *code);

/* The next two bytes that read as `syscall`, be they an instruction or not; or NULL. */
const uint8_t *x86_find_syscall_bytes(const uint8_t *from, const uint8_t *end);

#endif
