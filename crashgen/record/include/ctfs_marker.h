/* SPDX-License-Identifier: MIT */
/*
 * ctfs_marker("text") puts a marker in the trace under the valgrind, pmemcheck and pin recorders,
 * and does nothing when the program runs by itself. Copy this file into your project: it needs no
 * other, and suits C and C++.
 *
 * pmemcheck's log has no quoting. For it, keep '|', ';' and line ends out of the text, and do not
 * call a marker START, STOP or FENCE.
 */
#ifndef CTFS_MARKER_H
#define CTFS_MARKER_H

static __inline__ void ctfs_marker(const char *text)
{
#if defined(__x86_64__) && defined(__LP64__)
	/* pmemcheck's request 30, as VALGRIND_PMC_EMIT_LOG makes it. The rotations add up to none.
	 */
	unsigned long request[6] = {0x5043001e, 0, 0, 0, 0, 0};
	unsigned long answer = 0;

	request[1] = (unsigned long)text;
	__asm__ __volatile__("rolq $3, %%rdi; rolq $13, %%rdi; rolq $61, %%rdi; rolq $51, %%rdi;"
			     "xchgq %%rbx, %%rbx"
			     : "+d"(answer)
			     : "a"(request)
			     : "cc", "memory");
#else
	(void)text;
#endif
}

#endif
