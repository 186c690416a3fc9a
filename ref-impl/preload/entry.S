/* SPDX-License-Identifier: MIT */
#include <asm/errno.h>
#include <asm/unistd.h>

#include "entry.h"

#define XSAVE_PARTS 0xe6 /* SSE, AVX and the three of AVX-512 */
#define XSAVE_UPPER_HALVES 0x44
#define XSAVE_HEADER 512
#define XSAVE_SIZE 2688

.macro label name
	.globl \name
	.hidden \name
\name:
.endm

.macro function name
	.p2align 4
	.type \name, @function
	label \name
	.cfi_startproc
.endm

.macro end name
	.cfi_endproc
	.size \name, . - \name
.endm

.macro save registers:vararg
	.irp register, \registers
	push \register
	.cfi_adjust_cfa_offset 8
	.endr
.endm

.macro restore registers:vararg
	.irp register, \registers
	pop \register
	.cfi_adjust_cfa_offset -8
	.endr
.endm

	.section .tbss, "awT", @nobits
	.p2align 3
	.type entry_resume, @object
	label entry_resume
	.zero 8

	.bss
	label entry_vectors
	.zero 1

	.text

function entry_from_stub
	.cfi_def_cfa %rsp, 0
	.cfi_register %rip, %rcx
	lea -RED_ZONE(%rsp), %rsp
	.cfi_adjust_cfa_offset RED_ZONE
	save %rcx
	pushfq
	.cfi_adjust_cfa_offset 8
	save %r9, %r8, %r10, %rdx, %rsi, %rdi, %rax
	mov %rsp, %rdi
	mov entry_resume@gottpoff(%rip), %r11
	save %fs:(%r11), %rcx
	.cfi_rel_offset %rip, 0
	save %rbp
	.cfi_rel_offset %rbp, 0
	mov %rcx, %fs:(%r11)
	mov %rsp, %rbp
	.cfi_def_cfa_register %rbp
	and $-16, %rsp
	cld
	label entry_busy
	call trap_enter
	mov %rbp, %rsp
	.cfi_def_cfa_register %rsp
	restore %rbp
	.cfi_restore %rbp
	restore %rcx
	.cfi_register %rip, %rcx
	label entry_idle
	mov entry_resume@gottpoff(%rip), %r11
	restore %fs:(%r11)
	restore %rax, %rdi, %rsi, %rdx, %r10, %r8, %r9
	popfq
	.cfi_adjust_cfa_offset -8
	restore %r11
	lea RED_ZONE(%rsp), %rsp
	.cfi_adjust_cfa_offset -RED_ZONE
	jmp *%r11
	label entry_end
end entry_from_stub

/* Nothing is kept on the stack across these calls: a child may overwrite it, or have another. */
.macro call_and_return name, after
function \name
	.cfi_undefined %rip
	syscall
	label \after
	lea \after(%rip), %rcx
	jmp entry_from_stub
end \name
.endm

call_and_return entry_spawn, entry_spawned
call_and_return entry_start, entry_started

function entry_net_pass
	.cfi_def_cfa %rsp, 0
	.cfi_register %rip, %rcx
	lea -RED_ZONE(%rsp), %rsp
	.cfi_adjust_cfa_offset RED_ZONE
	save %rcx
	.cfi_rel_offset %rip, 0
	label entry_net_call
	syscall
	restore %rcx
	.cfi_register %rip, %rcx
	lea RED_ZONE(%rsp), %rsp
	.cfi_adjust_cfa_offset -RED_ZONE
	jmp *%rcx
end entry_net_pass

.macro each_xmm instruction, saving
	.irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
	.if \saving
	\instruction %xmm\n, \n * 16(%rsp)
	.else
	\instruction \n * 16(%rsp), %xmm\n
	.endif
	.endr
.endm

.macro each_avx512 saving
	.irp n, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31
	.if \saving
	vmovdqa64 %zmm\n, \n * 64(%rsp)
	.else
	vmovdqa64 \n * 64(%rsp), %zmm\n
	.endif
	.endr
	.irp n, 0, 1, 2, 3, 4, 5, 6, 7
	.if \saving
	kmovq %k\n, 256 + \n * 8(%rsp)
	.else
	kmovq 256 + \n * 8(%rsp), %k\n
	.endif
	.endr
.endm

/* Nothing that runs here does floating-point arithmetic, so x87 and MXCSR need no saving. */
function entry_on_stack
	save %rbp
	.cfi_rel_offset %rbp, 0
	mov %rsp, %rbp
	.cfi_def_cfa_register %rbp
	lea -XSAVE_SIZE(%rdx), %rsp
	and $-64, %rsp
	cmpb $VECTORS_XSAVE, entry_vectors(%rip)
	je 4f
	jb 1f
	mov $1, %ecx
	xgetbv
	test $XSAVE_UPPER_HALVES, %al
	jnz 4f
	cmpb $VECTORS_IN_USE_512, entry_vectors(%rip)
	jne 1f
	each_avx512 1
1:	each_xmm movaps, 1
	call *%rsi
	cmpb $VECTORS_IN_USE, entry_vectors(%rip)
	jb 3f
	je 2f
	each_avx512 0
2:	vzeroupper
3:	each_xmm movaps, 0
	jmp 5f

4:	xor %edx, %edx
	.irp n, 0, 1, 2, 3, 4, 5, 6, 7
	mov %rdx, XSAVE_HEADER + \n * 8(%rsp)
	.endr
	mov $XSAVE_PARTS, %eax
	xsave (%rsp)
	call *%rsi
	xor %edx, %edx
	mov $XSAVE_PARTS, %eax
	xrstor (%rsp)
5:	leave
	.cfi_def_cfa %rsp, 8
	.cfi_restore %rbp
	ret
end entry_on_stack

function entry_probe_read
	label entry_probes
	movzbl (%rdi), %eax
	xor %eax, %eax
	ret
end entry_probe_read

function entry_probe_write
	lock orb $0, (%rdi)
	xor %eax, %eax
	ret
end entry_probe_write

function entry_probe_length
	xor %eax, %eax
1:	cmpb $0, (%rdi, %rax)
	je 2f
	inc %rax
	cmp %rsi, %rax
	jb 1b
2:	ret
	label entry_faulted
	mov $-EFAULT, %rax
	ret
end entry_probe_length

.macro load_call
	mov %rdi, %rax
	mov 40(%rsi), %r9
	mov 32(%rsi), %r8
	mov 24(%rsi), %r10
	mov 16(%rsi), %rdx
	mov (%rsi), %rdi
	mov 8(%rsi), %rsi
.endm

function entry_as_program
	load_call
	lea 1f(%rip), %rcx
	.byte 0xe9 /* jmp, as long as a stub's */
	.long entry_from_stub - . - 4
	syscall
1:	ret
end entry_as_program

function entry_blocking_call
	cmpq $0, (%rdx)
	jne entry_called_off
	load_call
	syscall
	label entry_blocking_made
	ret
	label entry_called_off
	mov $RESULT_RETRY, %rax
	ret
end entry_blocking_call

/* With no description here or just before, an unwinder looks for exactly these bytes. */
	nop
	label entry_sigreturn
	movq $__NR_rt_sigreturn, %rax
	syscall

/*
 * To an unwinder, a stub is a function with no frame that its site called. Cancellation needs that
 * to run the clean-ups of the functions above.
 */
	.p2align 12
function entry_stubs
	.cfi_def_cfa %rsp, 0
	/* The return address is at (rip & -STUB_SIZE) + STUB_ORIGIN. */
	.cfi_escape 0x10, 16, 7, 0x80, 0, 0x09, 256 - STUB_SIZE, 0x1a, 0x23, STUB_ORIGIN
	.fill STUB_COUNT * STUB_SIZE, 1, 0xcc
end entry_stubs

	.section .note.GNU-stack, "", @progbits
