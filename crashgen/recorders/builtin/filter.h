/* SPDX-License-Identifier: MIT */
/*
 * Comes first in each recorded file that GCC compiles.
 *
 * Most loads and stores are not to the image, and calling a hook to learn that takes a fifth of a
 * search's time. GCC adds the calls after it has inlined, so the test is put in front of each by
 * the assembler, with a macro that takes the place of the call instruction. It changes only what a
 * call may change. A call that the macro does not know stays as it is, and the hooks test again.
 */
#ifndef CRASHGEN_RECORDERS_BUILTIN_FILTER_H
#define CRASHGEN_RECORDERS_BUILTIN_FILTER_H

/* 16 and 24 are where struct crashgen_tap has the image and its size: hooks.c asserts so. */
__asm__(".hidden tap\n"
	".macro call target:vararg\n"
	"	.set .Lis_hook, 0\n"
	"	.irp access, read1, read2, read4, read8, read16, read_range,"
	"		write1, write2, write4, write8, write16, write_range\n"
	"		.ifc \"\\target\", \"__tsan_\\access@PLT\"\n"
	"			.set .Lis_hook, 1\n"
	"		.endif\n"
	"	.endr\n"
	"	.if .Lis_hook\n"
	"		subq tap+16(%rip), %rdi\n"
	"		cmpq tap+24(%rip), %rdi\n"
	"		jae .Lelsewhere\\@\n"
	"		addq tap+16(%rip), %rdi\n"
	"	.endif\n"
	"	callq \\target\n"
	".Lelsewhere\\@:\n"
	".endm\n");

#endif
