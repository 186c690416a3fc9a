// SPDX-License-Identifier: MIT
#include <cpuid.h>
#include <gnu/libc-version.h>
#include <string.h>
#include <unistd.h>

#include "calls.h"
#include "patch.h"
#include "sites.h"

#define STUB_PASS (STUB_ORIGIN - 1) /* where a stub keeps the offset of its `syscall` */
#define BREAKPOINT 0xcc

#define XCR0_AVX 0x06U
#define XCR0_AVX512 0xe0U
#define HAS_XINUSE 4U

extern const char __ehdr_start[], __etext[];

struct coverage {
	const char *program;
	int objects;
	int stubs;
	bool libc, linker;
};

static uint8_t vectors_choose(void)
{
	unsigned int eax, ebx, ecx, edx, enabled;

	__cpuid(1, eax, ebx, ecx, edx);
	if (!(ecx & bit_OSXSAVE))
		return VECTORS_SSE;
	__asm__("xgetbv" : "=a"(enabled), "=d"(edx) : "c"(0));
	if ((enabled & XCR0_AVX) != XCR0_AVX)
		return VECTORS_SSE;
	__cpuid_count(0xd, 1, eax, ebx, ecx, edx);
	if (!(eax & HAS_XINUSE))
		return VECTORS_XSAVE;
	if (!(enabled & XCR0_AVX512))
		return VECTORS_IN_USE;
	__cpuid_count(7, 0, eax, ebx, ecx, edx);
	return ebx & bit_AVX512BW ? VECTORS_IN_USE_512 : VECTORS_XSAVE;
}

static void protect(const void *start, const void *end, int protection)
{
	uintptr_t first = (uintptr_t)start & -PAGE;
	long err = kernel(SYS_mprotect, first, (uintptr_t)end - first, protection);

	if (err)
		die("cannot patch libc, since this system forbids changing code (errno %ld)", -err);
}

/* Not memcpy: libc cannot run while its code is writable. */
static uint8_t *emit(uint8_t *at, const void *bytes, size_t len)
{
	for (size_t i = 0; i < len; i++)
		((volatile uint8_t *)at)[i] = ((const uint8_t *)bytes)[i];
	return at + len;
}

static uint8_t *emit_jump(uint8_t *at, const void *to)
{
	int32_t distance = (int32_t)((intptr_t)to - (intptr_t)(at + JUMP_SIZE));

	return emit(emit(at, "\xe9", 1), &distance, sizeof(distance));
}

static void stub_write(uint8_t *stub, const struct site *site)
{
	static const uint8_t load_resume[] = {0x48, 0x8d, 0x0d, JUMP_SIZE + SYSCALL_SIZE, 0, 0, 0};
	const uint8_t *origin = site->syscall + SYSCALL_SIZE;
	uint8_t *at = emit(stub, site->start, site->syscall - site->start);

	_Static_assert(sizeof(load_resume) + JUMP_SIZE + SYSCALL_SIZE == RESUME_TO_RETRY, "layout");
	at = emit_jump(emit(at, load_resume, sizeof(load_resume)), entry_from_stub);
	stub[STUB_PASS] = at - stub;
	emit_jump(emit(at, site->syscall, site->end - site->syscall), site->end);
	emit(stub + STUB_ORIGIN, (const void *)&origin, sizeof(origin));
}

/* Whatever jumps into the rest of the site stops there, and does not reach the kernel. */
static void site_write(const struct site *site, const uint8_t *stub)
{
	const uint8_t breakpoint = BREAKPOINT;

	for (uint8_t *at = emit_jump((uint8_t *)site->start, stub); at < site->end;)
		at = emit(at, &breakpoint, 1);
}

static bool within_reach(const uint8_t *code)
{
	intptr_t distance = (intptr_t)code - (intptr_t)entry_stubs;

	return distance > INT32_MIN / 2 && distance < INT32_MAX / 2;
}

static __attribute__((noreturn)) void refuse_library(const char *name, const char *why)
{
	die("cannot intercept the calls of %s (glibc %s): %s", name, gnu_get_libc_version(), why);
}

static void cover_library(struct coverage *coverage, const struct dl_phdr_info *object)
{
	static struct site sites[STUB_COUNT];
	const uint8_t *stuck = NULL;
	struct code code;
	int count;

	if (!code_of_object(object, &code))
		refuse_library(object->dlpi_name, "it has no table of its functions");
	if (!within_reach(code.start))
		refuse_library(object->dlpi_name, "it is loaded too far away for a jump");
	count = sites_find(&code, call_is_ours, sites, STUB_COUNT - coverage->stubs, &stuck);
	if (count < 0)
		die("cannot intercept the calls of %s (glibc %s): the system call at %#lx cannot "
		    "be "
		    "patched",
		    object->dlpi_name, gnu_get_libc_version(),
		    (uintptr_t)stuck - object->dlpi_addr);
	if (!count)
		return;

	protect(entry_stubs, entry_stubs + STUB_COUNT, PROT_READ | PROT_WRITE);
	for (int i = 0; i < count; i++)
		stub_write(entry_stubs[coverage->stubs + i], &sites[i]);
	protect(entry_stubs, entry_stubs + STUB_COUNT, PROT_READ | PROT_EXEC);

	protect(code.start, code.end, PROT_READ | PROT_WRITE);
	for (int i = 0; i < count; i++)
		site_write(&sites[i], entry_stubs[coverage->stubs++]);
	protect(code.start, code.end, PROT_READ | PROT_EXEC);
}

static bool has_go_note(const struct dl_phdr_info *object, const Elf64_Phdr *segment)
{
	const char *notes = (const char *)(object->dlpi_addr + segment->p_vaddr);
	size_t step = segment->p_align == 8 ? 8 : 4;

	for (size_t at = 0; at + sizeof(Elf64_Nhdr) + 4 <= segment->p_filesz;) {
		const Elf64_Nhdr *note = (const Elf64_Nhdr *)(notes + at);

		if (note->n_namesz == 4 && memcmp(note + 1, "Go\0", 4) == 0)
			return true;
		at = (at + sizeof(*note) + note->n_namesz + step - 1) & -step;
		at = (at + note->n_descsz + step - 1) & -step;
	}
	return false;
}

static void check_program(const char *name, const struct dl_phdr_info *object)
{
	const uint8_t *call;
	struct code code;

	for (int i = 0; i < object->dlpi_phnum; i++)
		if (object->dlpi_phdr[i].p_type == PT_NOTE &&
		    has_go_note(object, &object->dlpi_phdr[i]))
			die("%s cannot run on ctFS: it is a Go program, whose calls go round libc",
			    name);
	call = code_of_object(object, &code) ? sites_find_numbered(&code, call_takes_path) : NULL;
	if (call)
		die("%s cannot run on ctFS: its system call at %#lx goes round libc", name,
		    (uintptr_t)call - object->dlpi_addr);
}

static bool is_named(const struct dl_phdr_info *object, const char *start)
{
	const char *slash = strrchr(object->dlpi_name, '/');

	return strncmp(slash ? slash + 1 : object->dlpi_name, start, strlen(start)) == 0;
}

static int cover_object(struct dl_phdr_info *object, size_t size, void *context)
{
	struct coverage *coverage = context;
	bool libc = is_named(object, "libc.so.") || is_named(object, "libc-2.");
	bool linker = is_named(object, "ld-linux-x86-64.so.") || is_named(object, "ld-2.");

	(void)size;
	if (coverage->objects++ == 0)
		check_program(coverage->program, object);
	/* Before glibc 2.34, these two make system calls of their own. */
	else if (libc || linker || is_named(object, "libpthread.so.") ||
		 is_named(object, "librt.so."))
		cover_library(coverage, object);
	coverage->libc |= libc;
	coverage->linker |= linker;
	return 0;
}

void patch_process(const char *program)
{
	struct coverage coverage = {.program = program};

	entry_vectors = vectors_choose();
	dl_iterate_phdr(cover_object, &coverage);
	if (!coverage.libc || !coverage.linker)
		refuse_library(program, "it does not use libc.so.6 and ld-linux-x86-64.so.2");
	if (syscall(SYS_close, SELF_TEST_FD) != 0)
		refuse_library(program, "a trial call was not caught");
}

uintptr_t patch_site_of(uintptr_t rip, uintptr_t rcx)
{
	uintptr_t at = rip - (uintptr_t)entry_stubs, origin;

	if (at < sizeof(entry_stubs)) {
		if (at % STUB_SIZE > entry_stubs[at / STUB_SIZE][STUB_PASS])
			return rip;
	} else if (rip >= (uintptr_t)__ehdr_start && rip < (uintptr_t)__etext) {
		bool in_entry = rip >= (uintptr_t)entry_from_stub && rip < (uintptr_t)entry_end;
		bool busy = rip >= (uintptr_t)entry_busy && rip < (uintptr_t)entry_idle;

		at = (in_entry && !busy ? rcx : entry_resume) - (uintptr_t)entry_stubs;
	}
	if (at >= sizeof(entry_stubs))
		return rip;
	memcpy(&origin, &entry_stubs[at / STUB_SIZE][STUB_ORIGIN], sizeof(origin));
	return origin - SYSCALL_SIZE;
}
