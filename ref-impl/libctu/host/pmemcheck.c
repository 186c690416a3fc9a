// SPDX-License-Identifier: MIT
#include <stdint.h>

#include "pmemcheck.h"

enum request {
	REGISTER_RANGE = 0x50430000,
	REGISTER_FILE = 0x50430001,
	REMOVE_RANGE = 0x50430002,
	IS_REGISTERED = 0x50430003,
	EMIT_LOG = 0x5043001e,
};

bool pmemcheck_listens;

/* Valgrind knows a client request by four rotations that cancel out. The default answer is 0. */
static uintptr_t request(enum request number, uintptr_t first, uintptr_t second, uintptr_t third)
{
	const uintptr_t words[6] = {number, first, second, third};
	uintptr_t answer = 0;

	__asm__ volatile("rolq $3, %%rdi; rolq $13, %%rdi; rolq $61, %%rdi; rolq $51, %%rdi;"
			 "xchgq %%rbx, %%rbx"
			 : "+d"(answer)
			 : "a"(words)
			 : "cc", "memory");
	return answer;
}

void pmemcheck_register(int fd, void *memory, size_t size)
{
	request(REGISTER_RANGE, (uintptr_t)memory, size, 0);
	request(REGISTER_FILE, fd, (uintptr_t)memory, size);
	if (request(IS_REGISTERED, (uintptr_t)memory, size, 0))
		__atomic_store_n(&pmemcheck_listens, true, __ATOMIC_RELAXED);
}

void pmemcheck_unregister(void *memory, size_t size)
{
	request(REMOVE_RANGE, (uintptr_t)memory, size, 0);
}

void pmemcheck_log(const char *text)
{
	request(EMIT_LOG, (uintptr_t)text, 0, 0);
}
