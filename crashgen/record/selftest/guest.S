/* SPDX-License-Identifier: MIT */
/*
 * The self-test of the QEMU recorder: firmware that needs no kernel, and runs in a moment. The
 * comments that start with "=>" give the events, in the notation of selftest.h and this:
 *
 *     load OFFSET LENGTH      the first loads of those bytes since the last trap
 *     clwb OFFSET LENGTH      and likewise the other flushes
 *     ab*2+cd                 the bytes ab, ab and cd
 *     EVENT under COUNT       its stack has that many callers
 *
 * To the recorder, the upper half of memory is the kernel and the lower is user space. The unit is
 * a sector, and locks fence only in user space.
 */
#include "../qemu/trap.h"

#define ROM 0xffff0000
#define AT(label) (ROM + label - start)
#define KERNEL 0xffffffff00000000 /* added to an address in the ROM */
#define DIRECT 0xffff888000000000 /* added to a physical address, as in Linux */

#define DEVICE 0x1000000
#define IS_DONE (DEVICE + 0x100000)
#define IS_UNLISTED (IS_DONE + 1) /* these events need only rebuild the device */
#define WINDOW 0x2000000          /* pages 9 and 8 of the device, RAM, page 10, and a hole */
#define APIC 0xfee00000

#define TOP_TABLE 0x1000
#define GIB_TABLE 0x2000
#define LOW_TABLE 0x3000
#define HIGH_TABLE 0x4000
#define WINDOW_TABLE 0x5000
#define HANDLERS 0x6000
#define RAM 0x10000
#define STACK 0x80000
#define OTHER_STACK 0x70000
#define PRESENT 3
#define LARGE 0x83

#define TRAP nopl GUEST_TRAP_MAGIC(%rax)

	.text
	.code16
start:	lgdtl	%cs:segments_place - start
	mov	$1, %eax
	mov	%eax, %cr0
	ljmpl	$8, $AT(protected)

	.code32
protected:
	mov	$16, %eax
	mov	%eax, %ds
	mov	%eax, %ss
	movl	$GIB_TABLE + PRESENT, TOP_TABLE
	movl	$GIB_TABLE + PRESENT, TOP_TABLE + 8 * 0x111
	movl	$GIB_TABLE + PRESENT, TOP_TABLE + 8 * 511
	movl	$LOW_TABLE + PRESENT, GIB_TABLE
	movl	$HIGH_TABLE + PRESENT, GIB_TABLE + 8 * 3
	movl	$HIGH_TABLE + PRESENT, GIB_TABLE + 8 * 511
	movl	$LARGE, LOW_TABLE
	movl	$DEVICE + LARGE, LOW_TABLE + 8 * (DEVICE >> 21)
	movl	$WINDOW_TABLE + PRESENT, LOW_TABLE + 8 * (WINDOW >> 21)
	movl	$APIC + LARGE, HIGH_TABLE + 8 * 503
	movl	$0xffe00000 + LARGE, HIGH_TABLE + 8 * 511
	movl	$DEVICE + 9 * 4096 + PRESENT, WINDOW_TABLE
	movl	$DEVICE + 8 * 4096 + PRESENT, WINDOW_TABLE + 8
	movl	$RAM + PRESENT, WINDOW_TABLE + 16
	movl	$DEVICE + 10 * 4096 + PRESENT, WINDOW_TABLE + 24
	mov	$TOP_TABLE, %eax
	mov	%eax, %cr3
	mov	$0x50620, %eax /* PAE, SSE, FSGSBASE and XSAVE */
	mov	%eax, %cr4
	mov	$0xc0000080, %ecx /* EFER */
	mov	$0x100, %eax
	xor	%edx, %edx
	wrmsr
	xor	%ecx, %ecx
	mov	$7, %eax /* x87, SSE and AVX */
	xsetbv
	mov	$0x80000001, %eax
	mov	%eax, %cr0
	ljmp	$24, $AT(long)

	.code64
long:	movabs	$KERNEL + AT(kernel), %rax
	jmp	*%rax

kernel:	movabs	$DIRECT + STACK, %rsp
	movabs	$DIRECT + DEVICE, %rbx
	movl	$(24 << 16) + page_fault - start, HANDLERS + 16 * 14
	movl	$ROM + 0x8e00, HANDLERS + 16 * 14 + 4
	movl	$KERNEL >> 32, HANDLERS + 16 * 14 + 8
	lidt	handlers_place(%rip)
	vpcmpeqb %ymm0, %ymm0, %ymm0
	fninit
	TRAP

	/* Cached stores stay apart, even those of one instruction in a loop. */
	movb	$1, (%rbx)		/* => store 0 01 */
	movw	$0x302, 1(%rbx)		/* => store 1 0203 */
	movl	$4, 4(%rbx)		/* => store 4 04000000 */
	mov	$2, %ecx
	lea	8(%rbx), %r12
1:	movq	$-1, (%r12)		/* => store 8 ff*8; store 16 ff*8 */
	add	$8, %r12
	loop	1b
	mov	$2, %ecx
1:	movups	%xmm0, (%r12)		/* => store 24 ff*16; store 40 ff*16 */
	add	$16, %r12
	loop	1b
	vmovdqu	%ymm0, 8(%r12)		/* => store 64 ff*32 */
	vextracti128 $1, %ymm0, 96(%rbx) /* => store 96 ff*16 */
	push	$5
	popq	112(%rbx)		/* => store 112 0500000000000000 */
	incb	128(%rbx)		/* => load 128 1; store 128 01 */
	movb	$1, RAM
	mov	$APIC, %eax
	mov	0x30(%rax), %ecx
	sfence
	TRAP

	/* Each flush has its own registers. */
	mov	%rbx, %rdi
	clwb	(%rdi)			/* => clwb 0 64 */
	add	$128, %rdi
	clwb	(%rdi)			/* => clwb 128 64 */
	add	$128, %rdi
	clflushopt 7(%rdi)		/* => clflushopt 256 64 */
	mov	$64, %r9d
	clflush	(%rdi, %r9, 4)		/* => clflush 512 64 */
	lea	0x2000(%rdi), %r13
	clflush	-0x1000(%r13)		/* => clflush 4352 64 */
	wrgsbase %rbx
	clwb	%gs:1024		/* => clwb 1024 128 */
	clwb	%gs:1088
	clwb	RAM
	lfence
	lock incb RAM
	sfence				/* => fence */
	sfence
	clwb	DEVICE			/* => clwb 0 64 */
	mfence				/* => fence */
	wbinvd				/* => msync 0 1048576 */
	TRAP

	/* A copy is one event, whatever comes between its stores. */
	mov	$-1, %rax
	movnti	%rax, 512(%rbx)		/* => stream 512 ff*64 */
	movnti	%eax, 520(%rbx)
	call	nothing
	movnti	%eax, 524(%rbx)
	movntdq	%xmm0, 528(%rbx)
	vmovntdq %ymm0, 544(%rbx)
	lea	1024(%rbx), %rdi
	mov	$0xff00ffff, %eax
	movd	%eax, %xmm1
	maskmovdqu %xmm1, %xmm0		/* => stream 1024 ffff; stream 1027 ff */
	sfence				/* => fence */
	TRAP

	/* Each run of a string instruction is one store. */
	lea	2048(%rbx), %rdi
	mov	$0x0201, %eax
	mov	$2, %edx
1:	mov	$3, %ecx
	rep stosw			/* => store 2048 0102*3 by 2; store 2054 0102*3 by 2 */
	dec	%edx
	jnz	1b
	mov	%rbx, %rsi
	mov	$3, %ecx
	rep movsb			/* => load 0 1; load 1 2; store 2060 010203 by 1 */
	std
	lea	4(%rbx), %rsi
	lea	2116(%rbx), %rdi
	mov	$2, %ecx
	rep movsl			/* => load 4 4; load 0 4; store 2112 0102030004000000 by 4 */
	cld
	TRAP

	/* A comparison that fails stores nothing. */
	xor	%eax, %eax
	mov	$7, %ecx
	lock cmpxchg %ecx, 4(%rbx)	/* => load 4 4 */
	lock cmpxchg %ecx, 4(%rbx)	/* => store 4 07000000 */
	mov	%rbx, %rdi
	mov	%rcx, %rbx
	cmpxchg16b 3072(%rdi)		/* => load 3072 16 */
	cmpxchg16b 3072(%rdi)		/* => store 3072 0700000000000000*2 */
	mov	%rdi, %rbx
	TRAP

	/* Accesses that cross a page. */
	movabs	$0x0807060504030201, %rax
	mov	%rax, 4093(%rbx)		/* => store 4093 0102030405060708 */
	mov	%rax, WINDOW + 4093		/* => store 40957 010203; store 32768 0405060708 */
	mov	%rax, WINDOW + 2 * 4096 - 2	/* => store 36862 0102 */
	mov	%rax, WINDOW + 3 * 4096 - 6	/* => store 40960 0708 */
	TRAP
	mov	WINDOW + 4095, %ecx		/* => load 40959 1; load 32768 3 */
	TRAP
	mov	WINDOW + 3 * 4096 - 1, %ecx	/* => load 40960 3 */
	TRAP

	/* The short cut for string instructions: across pages, with an overlap, and downwards. */
	mov	$WINDOW + 4084, %esi
	mov	$RAM + 8187, %edi
	mov	$4, %ecx
	rep movsq			/* => load 40948 12; load 32768 20 */
	mov	$0x0d0c0b0a, %eax
	mov	$5, %cl
	rep stosl
	lea	-1(%rdi), %rsi
	mov	$6, %cl
	rep movsb
	add	$3, %rdi
	mov	$4, %cl
	std
	rep stosb
	cld
	mov	$RAM + 8187, %esi
	lea	5000(%rbx), %rdi
	mov	$17, %cl
	rep movsb			/* => store 5000 00*9+0102030405060708 by 1 */
	mov	$47, %cl
	rep movsb			/* => store 5017 00*15+0a0b0c0d*5+0d*6+0a*4+00*2 by 1 */
	TRAP

	/* Loads make ranges, and count only before a store to their bytes. */
	mov	56(%rbx), %rax		/* => load 56 48 */
	vmovdqu	64(%rbx), %ymm1
	cmpq	$0, 96(%rbx)
	mov	60(%rbx), %eax
	pushq	200(%rbx)		/* => load 200 8 */
	pop	%rax
	fldt	300(%rbx)		/* => load 300 10 */
	movb	$9, 400(%rbx)		/* => store 400 09 */
	mov	400(%rbx), %al
	TRAP

	/* Stacks, across a fault and a switch of threads. */
	call	outer			/* => store 0 0a under 2; store 1 0b under 1 */
	lea	second(%rip), %rax
	movabs	$DIRECT + OTHER_STACK, %rbp
	mov	%rax, (%rbp)
	call	yield			/* => store 2 0c; store 3 0d under 1 */
	TRAP

	/* In user space, locks fence, words stay apart, and a flush faults as a load does. */
	mov	%rsp, %rbp
	mov	$STACK - 4096, %esp
	mov	$AT(user), %eax
	jmp	*%rax
user:	call	nothing
	movnti	%ebx, DEVICE + 512	/* => stream 512 00000001 */
	movnti	%ebx, DEVICE + 516	/* => stream 516 00000001*2 */
	movnti	%ebx, DEVICE + 520
	xchg	%eax, RAM		/* => locked */
	clwb	WINDOW + 4 * 4096	/* => clwb 45056 64 */
	mov	%rbx, %rdi
	cpuid				/* => fence */
	TRAP

	/* What QEMU's helpers store, in pieces that differ from version to version. */
	movb	$1, IS_UNLISTED
	fldpi
	fstpt	16384(%rdi)
	fnstenv	16448(%rdi)
	fxsave	16896(%rdi)
	mov	$7, %eax
	xor	%edx, %edx
	xsave	20480(%rdi)
	vpmaskmovd %ymm0, %ymm0, 24576(%rdi)
	movb	$1, IS_DONE
1:	TRAP
	jmp	1b

outer:	lea	inner(%rip), %rax
	push	%rax
	call	*(%rsp)
	pop	%rax
	movb	$0xb, 1(%rbx)
nothing:
	ret

inner:	call	1f
	movb	$0xa, (%rbx)
	ret
1:	mov	WINDOW + 5 * 4096, %eax
	ret

yield:	call	switch
	movb	$0xd, 3(%rbx)
	ret

second:	movb	$0xc, 2(%rbx)
	call	switch
switch:	xchg	%rsp, %rbp
	ret

/* Page 4 of the window is page 11 of the device, and page 5 is RAM. */
page_fault:
	call	nothing
	push	%rax
	mov	%cr2, %rax
	test	$4096, %eax
	jz	1f
	movl	$RAM + PRESENT, WINDOW_TABLE + 40
	jmp	2f
1:	movl	$DEVICE + 11 * 4096 + PRESENT, WINDOW_TABLE + 32
2:	pop	%rax
	add	$8, %rsp
	iretq

	.balign	8
segments:
	.quad	0, 0x00cf9b000000ffff, 0x00cf93000000ffff, 0x00af9b000000ffff
segments_place:
	.word	31
	.long	AT(segments)
handlers_place:
	.word	4095
	.quad	HANDLERS

	.code16
	.org	0xfff0
	jmp	start
	.org	0x10000
