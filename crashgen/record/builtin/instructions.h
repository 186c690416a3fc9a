/* SPDX-License-Identifier: MIT */
/*
 * Shows the recorder each flush, fence and streaming store, however it was written.
 *
 * The compiler gives these instructions no hook. But an intrinsic, a built-in and inline assembly
 * all reach the assembler as the same mnemonic, so each mnemonic is made a macro here. It calls
 * crashgen.instruction, in hooks_x86.c, which changes no register and no flag. No flush or fence is
 * then executed, so the processor need not have it. A streaming store becomes the cached store
 * with the same operands, which faults on the same addresses.
 */
#pragma once

/* A macro reports an enum crashgen_kind, plus 256 times the bytes that it acts on. */
__asm__(".set .Lstream, 1\n"
	".set .Lclwb, 2 + 256 * 64\n"
	".set .Lclflushopt, 3 + 256 * 64\n"
	".set .Lclflush, 4 + 256 * 64\n"
	".set .Lfence, 5\n");

/* The build has no red zone, so this may push. */
__asm__(".hidden crashgen.instruction\n"
	".macro crashgen_report what, at:vararg\n"
	"	pushq %rdi\n"
	"	leaq \\at, %rdi\n"
	"	pushq $\\what\n"
	"	callq crashgen.instruction\n"
	"	popq %rdi\n"
	"	popq %rdi\n"
	".endm\n"

	".macro sfence; crashgen_report .Lfence, 0; .endm\n"
	".macro mfence; crashgen_report .Lfence, 0; .endm\n"
	".macro clwb line:vararg; crashgen_report .Lclwb, \\line; .endm\n"
	".macro clflushopt line:vararg; crashgen_report .Lclflushopt, \\line; .endm\n");

/*
 * Code for old assemblers writes those two as `.byte 0x66` before xsaveopt and clflush. That prefix
 * lands on the macro's first instruction, and has it push two bytes in place of eight.
 */
__asm__(".macro crashgen_unless_prefixed what, line:vararg\n"
	"	pushfq\n"
	"	testb $2, %spl\n"
	"	jz .Lplain\\@\n"
	"	popfw\n"
	"	crashgen_report \\what, \\line\n"
	"	jmp 9090f\n"
	".Lplain\\@: popfq\n"
	".endm\n"

	".macro clflush line:vararg\n"
	"	crashgen_unless_prefixed .Lclflushopt, \\line\n"
	"	crashgen_report .Lclflush, \\line\n"
	"9090:\n"
	".endm\n"

	".macro xsaveopt line:vararg\n"
	"	crashgen_unless_prefixed .Lclwb, \\line\n"
	"	xsave \\line\n"
	"9090:\n"
	".endm\n");

/* A register's name gives its width: %eax and %r8d, %rax, %xmm0, %ymm0 and %zmm0. */
__asm__(".macro crashgen_stream store, value, to:vararg\n"
	"	.set .Lbytes, 8\n"
	"	.irpc letter, \\value\n"
	"		.set .Lends_in_d, 0\n"
	"		.ifc \\letter, d; .set .Lends_in_d, 1; .endif\n"
	"		.ifc \\letter, e; .set .Lbytes, 4; .endif\n"
	"		.ifc \\letter, y; .set .Lbytes, 32; .endif\n"
	"		.ifc \\letter, z; .set .Lbytes, 64; .endif\n"
	"		.ifc \\letter, m; .if .Lbytes == 8; .set .Lbytes, 16; .endif; .endif\n"
	"	.endr\n"
	"	.if .Lends_in_d; .set .Lbytes, 4; .endif\n"
	"	crashgen_report (.Lstream+256*.Lbytes), \\to\n"
	"	\\store \\value, \\to\n"
	".endm\n"

	".macro movnti operands:vararg; crashgen_stream mov, \\operands; .endm\n"
	".macro movntil operands:vararg; crashgen_stream movl, \\operands; .endm\n"
	".macro movntiq operands:vararg; crashgen_stream movq, \\operands; .endm\n"
	".macro movntdq operands:vararg; crashgen_stream movaps, \\operands; .endm\n"
	".macro movntps operands:vararg; crashgen_stream movaps, \\operands; .endm\n"
	".macro movntpd operands:vararg; crashgen_stream movaps, \\operands; .endm\n"
	".macro vmovntdq operands:vararg; crashgen_stream vmovaps, \\operands; .endm\n"
	".macro vmovntps operands:vararg; crashgen_stream vmovaps, \\operands; .endm\n"
	".macro vmovntpd operands:vararg; crashgen_stream vmovaps, \\operands; .endm\n");

/* Every processor seems to have clflushopt and clwb: bits 23 and 24 of leaf 7. */
__asm__(".macro cpuid\n"
	"	cmpl $7, %eax\n"
	"	.byte 0x0f, 0xa2\n"
	"	jne .Lother\\@\n"
	"	orl $3 << 23, %ebx\n"
	".Lother\\@:\n"
	".endm\n");

/* clang would report a streaming store as a cached one too, but for one to another address space.
 */
#ifdef __clang__
/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the compiler's names */
#define __builtin_nontemporal_store(value, to)                                                     \
	__builtin_nontemporal_store(                                                               \
		value,                                                                             \
		(__typeof__(*(to)) __attribute__((address_space(1))) *)(__UINTPTR_TYPE__)(to))
#define __builtin_ia32_movnti(to, value) __builtin_nontemporal_store(value, to)
#define __builtin_ia32_movnti64(to, value) __builtin_nontemporal_store(value, to)
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
#endif
