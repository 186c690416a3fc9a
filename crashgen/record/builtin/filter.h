/* SPDX-License-Identifier: MIT */
/*
 * Comes first in each recorded file that GCC compiles.
 *
 * Most loads and stores are not to the image, and calling a hook to learn that takes a fifth of a
 * search's time. GCC adds the calls after it has inlined, so the test is put in front of each by
 * the assembler, with a macro that takes the place of the call instruction. It changes only what a
 * call may change. A call that the macro does not know stays as it is, and the hooks test again.
 */
#pragma once

/*
 * crashgen.tap is the `tap` of hooks.h, by a name that no C symbol in the file can hide. 16 and 24
 * are where it has the bounds for loads, and 32 and 40 those for stores: hooks.c asserts so.
 */
__asm__(".hidden crashgen.tap\n"
	/* If @target is @hook: @otherwise is all that is left of the hook outside the image. */
	".macro filter target, hook, bounds, otherwise:vararg\n"
	"	.ifc \"\\target\", \"__tsan_\\hook@PLT\"\n"
	"		.set .Lfiltered, 1\n"
	"		movq %rdi, %rax\n"
	"		subq crashgen.tap+\\bounds(%rip), %rax\n"
	"		cmpq crashgen.tap+\\bounds+8(%rip), %rax\n"
	"		jae .Loutside\\@\n"
	"		callq \\target\n"
	"		.ifnb \\otherwise\n"
	"			jmp .Ldone\\@\n"
	"		.endif\n"
	".Loutside\\@:	\\otherwise\n"
	".Ldone\\@:\n"
	"	.endif\n"
	".endm\n"

	".macro call target:vararg\n"
	"	.set .Lfiltered, 0\n"
	"	.irp size, 1, 2, 4, 8, 16, _range\n"
	"		filter \"\\target\", read\\size, 16\n"
	"		filter \"\\target\", write\\size, 32\n"
	"	.endr\n"
	"	filter \"\\target\", atomic32_load, 16, movl (%rdi), %eax\n"
	"	filter \"\\target\", atomic64_load, 16, movq (%rdi), %rax\n"
	"	filter \"\\target\", atomic32_store, 32, movl %esi, (%rdi)\n"
	"	filter \"\\target\", atomic64_store, 32, movq %rsi, (%rdi)\n"
	"	.if !.Lfiltered\n"
	"		callq \\target\n"
	"	.endif\n"
	".endm\n");
