// SPDX-License-Identifier: MIT
/*
 * What the macros of instructions.h call, before each flush, fence and streaming store.
 *
 * A real routine works a line or less at a time. An event for each piece would swamp the search and
 * the report, and a call into the recorder must first save the vector registers. So inside such a
 * routine, pieces of one kind that follow each other form a batch, which is reported as one event
 * when anything else happens. The recorder must hear of a store before it is made. So a batch of
 * stores keeps the bytes that it overwrote, and puts them back for that moment.
 */
#include <cpuid.h>

#include "hooks.h"

#define MAX_BATCH (4U << 20)
#define LINE 64U

typedef uint32_t __attribute__((aligned(1), may_alias)) any_u32;

static const void *routine; /* the frame at which the running routine was called, or NULL */

static struct {
	unsigned int what; /* as the macros give it; 0 if there is no batch */
	uintptr_t start, end;
	uintptr_t limit; /* up to here, addresses follow on in the image too */
	uint64_t offset; /* of @start */
	uint32_t overwritten[MAX_BATCH / sizeof(uint32_t)];
} batch;
HOOK_SCRATCH(crashgen_batch, batch.overwritten);

static enum crashgen_kind kind_of(unsigned int what)
{
	return what % 256 == CRASHGEN_STREAM && hook_on_disk() ? CRASHGEN_STORE : what % 256;
}

static any_u32 *batch_in_image(void)
{
	/* NOLINTNEXTLINE(performance-no-int-to-ptr): the tap has it as a number */
	return (any_u32 *)(tap.image + batch.offset);
}

static void batch_report(const void *frame)
{
	uint64_t length = batch.end - batch.start;
	unsigned int what = batch.what;
	any_u32 *words = batch_in_image();

	batch.what = 0;
	if (what % 256 != CRASHGEN_STREAM) {
		if (!hook_on_disk())
			tap.flush(tap.context, batch.offset, length, kind_of(what), frame);
		return;
	}
	for (uint64_t i = 0; i < length / sizeof(*words); i++) {
		uint32_t stored = words[i];

		words[i] = batch.overwritten[i];
		batch.overwritten[i] = stored;
	}
	tap.store(tap.context, batch.offset, length, kind_of(what), frame);
	tap.move(words, batch.overwritten, length);
}

void hook_enter_routine(const void *frame)
{
	routine = frame;
}

const void *hook_leave_routine(void)
{
	const void *frame = routine;

	routine = NULL;
	if (batch.what)
		batch_report(frame);
	return frame;
}

void hook_take_back(void)
{
	if (batch.what % 256 == CRASHGEN_STREAM)
		tap.move(batch_in_image(), batch.overwritten, batch.end - batch.start);
	batch.what = 0;
	routine = NULL;
}

/* Adds a piece to the batch, if it is the next. It runs with the vector registers unsaved. */
__attribute__((used, target("general-regs-only"))) static bool
batch_extend(uintptr_t at, unsigned int what) __asm__("crashgen.extend");

__attribute__((target("general-regs-only"))) static bool batch_extend(uintptr_t at,
								      unsigned int what)
{
	unsigned int bytes = what / 256;

	if (what != batch.what || at != batch.end || bytes > batch.limit - at)
		return false;
	if (what % 256 == CRASHGEN_STREAM) {
		volatile uint32_t *kept = &batch.overwritten[(at - batch.start) / sizeof(*kept)];

		for (unsigned int i = 0; i < bytes / sizeof(*kept); i++)
			/* NOLINTNEXTLINE(performance-no-int-to-ptr): it comes in a register */
			kept[i] = ((const any_u32 *)at)[i];
	}
	batch.end += bytes;
	return true;
}

static bool batch_start(uintptr_t at, unsigned int what)
{
	uint64_t offset = at - tap.image;
	uint64_t room =
		offset < tap.size && tap.size - offset < MAX_BATCH ? tap.size - offset : MAX_BATCH;

	offset = hook_locate(at, &room);
	if (offset == CRASHGEN_NOWHERE || room < what / 256)
		return false;
	batch.what = what;
	batch.start = batch.end = at;
	batch.limit = at + room;
	batch.offset = offset;
	return batch_extend(at, what);
}

/* Any instruction that did not extend the batch. @own is the frame of crashgen.instruction. */
__attribute__((used)) static void on_instruction(const volatile char *addr, unsigned int what,
						 const void *own) __asm__("crashgen.report");

static void on_instruction(const volatile char *addr, unsigned int what, const void *own)
{
	const void *frame = hook_leave_routine();
	uintptr_t at = (uintptr_t)addr;

	if (what % 256 == CRASHGEN_STREAM) {
		if (!frame || !batch_start(at, what))
			hook_report_store(at, what / 256, kind_of(what), frame ?: own);
	} else if (what == CRASHGEN_FENCE) {
		if (tap.recording && !hook_on_disk())
			tap.fence(tap.context, frame ?: own);
	} else {
		(void)*addr; /* A flush faults where a load would. */
		at -= at % LINE;
		if (!(frame && batch_start(at, what)) && !hook_on_disk())
			hook_report_flush(at, LINE, kind_of(what), frame ?: own);
	}
	hook_enter_routine(frame);
}

__attribute__((used)) static bool has_xsave __asm__("crashgen.has_xsave");

__attribute__((constructor)) static void find_xsave(void)
{
	unsigned int eax, ebx, ecx, edx;

	has_xsave = __get_cpuid(1, &eax, &ebx, &ecx, &edx) && (ecx & bit_OSXSAVE);
}

/*
 * The address is in %rdi, and above the return address lie `what` and the caller's %rdi. 0xe7 asks
 * for the registers of x87, SSE, AVX and AVX-512. They take 2,688 bytes, with a header at 512.
 */
__asm__(".pushsection .text\n"
	".globl crashgen.instruction\n"
	".hidden crashgen.instruction\n"
	"crashgen.instruction:\n"
	"	.cfi_startproc\n"
	"	.cfi_def_cfa_offset 24\n"
	"	.cfi_offset %rip, -24\n"
	"	pushq %rbp\n"
	"	movq %rsp, %rbp\n"
	"	.cfi_def_cfa %rbp, 32\n"
	"	.cfi_offset %rbp, -32\n"
	"	pushfq\n"
	"	.irp name, rdi, rsi, rax, rcx, rdx, r8, r9, r10, r11\n"
	"		pushq %\\name\n"
	"	.endr\n"
	"	andq $-64, %rsp\n"
	"	movl 16(%rbp), %esi\n"
	"	callq crashgen.extend\n"
	"	testb %al, %al\n"
	"	jnz 4f\n"

	"	subq $2688, %rsp\n"
	"	cmpb $0, crashgen.has_xsave(%rip)\n"
	"	jne 1f\n"
	"	fxsave (%rsp)\n"
	"	jmp 2f\n"
	"1:\n"
	"	.irp at, 512, 520, 528, 536, 544, 552, 560, 568\n"
	"		movq $0, \\at(%rsp)\n"
	"	.endr\n"
	"	movl $0xe7, %eax\n"
	"	xorl %edx, %edx\n"
	"	xsave (%rsp)\n"
	"2:	movq -16(%rbp), %rdi\n"
	"	movl 16(%rbp), %esi\n"
	"	movq %rbp, %rdx\n"
	"	callq crashgen.report\n"
	"	cmpb $0, crashgen.has_xsave(%rip)\n"
	"	je 3f\n"
	"	movl $0xe7, %eax\n"
	"	xorl %edx, %edx\n"
	"	xrstor (%rsp)\n"
	"	jmp 4f\n"
	"3:	fxrstor (%rsp)\n"

	"4:	leaq -80(%rbp), %rsp\n"
	"	.irp name, r11, r10, r9, r8, rdx, rcx, rax, rsi, rdi\n"
	"		popq %\\name\n"
	"	.endr\n"
	"	popfq\n"
	"	popq %rbp\n"
	"	.cfi_def_cfa %rsp, 24\n"
	"	retq\n"
	"	.cfi_endproc\n"
	".popsection\n");
