// SPDX-License-Identifier: MIT
#include <cpuid.h>
#include <string.h>

#include "calls.h"
#include "patch.h"
#include "sites.h"
#include "tls_room.h"
#include "x86.h"

#define STUB_PASS (STUB_ORIGIN - 1) /* where a stub keeps the offset of its `syscall` */
#define BREAKPOINT 0xcc
#define NOTE_NAME_SIZE 4

#define XCR0_AVX 0x06U
#define XCR0_AVX512 0xe0U
#define HAS_XINUSE 4U

struct plan own_plan;

static struct coverage {
	const struct plan *known;
	int stubs;
	bool early;
} coverage;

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

/* As the last four bytes of an instruction give it. */
static uint8_t *emit_address(uint8_t *at, const void *address)
{
	int32_t distance = (int32_t)((intptr_t)address - (intptr_t)(at + sizeof(distance)));

	return emit(at, &distance, sizeof(distance));
}

static uint8_t *emit_jump(uint8_t *at, const void *to)
{
	return emit_address(emit(at, "\xe9", 1), to);
}

/* Instructions that do at @at what they did at @from. */
static uint8_t *emit_moved(uint8_t *at, const uint8_t *from, const uint8_t *end)
{
	for (struct insn insn; from < end && x86_decode(from, end, &insn); from += insn.len) {
		const uint8_t *target = from + insn.len + insn.distance;
		const uint8_t long_jump_if[] = {0x0f, 0x80 | (insn.condition & 0x0f)};

		if (insn.condition == JUMP_ALWAYS) {
			at = emit_jump(at, target);
		} else if (insn.condition != NOT_A_JUMP) {
			at = emit_address(emit(at, long_jump_if, sizeof(long_jump_if)), target);
		} else {
			int32_t distance = (int32_t)((intptr_t)target - (intptr_t)(at + insn.len));

			emit(at, from, insn.len);
			if (insn.rip_part)
				emit(at + insn.rip_part, &distance, sizeof(distance));
			at += insn.len;
		}
	}
	return at;
}

static void stub_write(uint8_t *stub, const struct site *site)
{
	static const uint8_t load_resume[] = {0x48, 0x8d, 0x0d, JUMP_SIZE + SYSCALL_SIZE, 0, 0, 0};
	const uint8_t *origin = site->syscall + SYSCALL_SIZE;
	uint8_t *at = emit_moved(stub, site->start, site->syscall);

	_Static_assert(sizeof(load_resume) + JUMP_SIZE + SYSCALL_SIZE == RESUME_TO_RETRY, "layout");
	_Static_assert(MAX_SITE_SIZE + RESUME_TO_RETRY + 2 * JUMP_SIZE - 1 <= STUB_PASS, "room");
	at = emit_jump(emit(at, load_resume, sizeof(load_resume)), entry_from_stub);
	stub[STUB_PASS] = at - stub;
	emit_jump(emit_moved(at, site->syscall, site->end), site->end);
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

/* The note with that four-byte name and that type, or NULL. */
static const Elf64_Nhdr *note_find(const struct dl_phdr_info *object, const char *name,
				   uint32_t type)
{
	for (int i = 0; i < object->dlpi_phnum; i++) {
		const Elf64_Phdr *segment = &object->dlpi_phdr[i];
		size_t step = segment->p_align == 8 ? 8 : 4;

		for (size_t at = 0;
		     segment->p_type == PT_NOTE &&
		     at + sizeof(Elf64_Nhdr) + NOTE_NAME_SIZE <= segment->p_filesz;) {
			const Elf64_Nhdr *note =
				(const Elf64_Nhdr *)(object->dlpi_addr + segment->p_vaddr + at);

			if (note->n_type == type && note->n_namesz == NOTE_NAME_SIZE &&
			    memcmp(note + 1, name, NOTE_NAME_SIZE) == 0)
				return note;
			at = (at + sizeof(*note) + note->n_namesz + step - 1) & -step;
			at = (at + note->n_descsz + step - 1) & -step;
		}
	}
	return NULL;
}

static const uint8_t *build_id_of(const struct dl_phdr_info *object)
{
	const Elf64_Nhdr *note = note_find(object, "GNU", NT_GNU_BUILD_ID);

	return note && note->n_descsz >= BUILD_ID_SIZE
		       ? (const uint8_t *)(note + 1) + NOTE_NAME_SIZE
		       : NULL;
}

/* The count of the library's sites, or -1 if the plan does not have them. */
static int plan_recall(const struct plan *plan, const uint8_t *build_id, const struct code *code,
		       struct site *sites, int room)
{
	for (int i = 0; plan && build_id && i < plan->library_count; i++) {
		const struct planned_library *library = &plan->libraries[i];

		if (memcmp(library->build_id, build_id, BUILD_ID_SIZE) != 0 ||
		    library->site_count > room)
			continue;
		for (int n = 0; n < library->site_count; n++) {
			const struct planned_site *site = &plan->sites[library->first_site + n];
			const uint8_t *syscall = code->start + site->syscall;

			sites[n] = (struct site){syscall - site->before, syscall,
						 syscall + site->after};
		}
		return library->site_count;
	}
	return -1;
}

static void plan_note(const uint8_t *build_id, const struct code *code, const struct site *sites,
		      int first, int count)
{
	struct planned_library *library;

	if (!build_id || own_plan.library_count == PLAN_LIBRARIES)
		return;
	library = &own_plan.libraries[own_plan.library_count++];
	memcpy(library->build_id, build_id, BUILD_ID_SIZE);
	library->first_site = first;
	library->site_count = count;
	for (int n = 0; n < count; n++)
		own_plan.sites[first + n] = (struct planned_site){sites[n].syscall - code->start,
								  sites[n].syscall - sites[n].start,
								  sites[n].end - sites[n].syscall};
}

static void cover_library(const struct dl_phdr_info *object)
{
	const uint8_t *build_id = build_id_of(object);
	int room = STUB_COUNT - coverage.stubs;
	struct site sites[STUB_COUNT];
	struct code code;
	int count;

	if (!code_of_object(object, &code) || !within_reach(code.start))
		return;
	count = plan_recall(coverage.known, build_id, &code, sites, room);
	if (count < 0)
		count = sites_find(&code, sites, room);
	plan_note(build_id, &code, sites, coverage.stubs, count);
	if (!count)
		return;

	protect(entry_stubs, entry_stubs + STUB_COUNT, PROT_READ | PROT_WRITE);
	for (int i = 0; i < count; i++)
		stub_write(entry_stubs[coverage.stubs + i], &sites[i]);
	protect(entry_stubs, entry_stubs + STUB_COUNT, PROT_READ | PROT_EXEC);

	protect(code.start, code.end, PROT_READ | PROT_WRITE);
	for (int i = 0; i < count; i++)
		site_write(&sites[i], entry_stubs[coverage.stubs++]);
	protect(code.start, code.end, PROT_READ | PROT_EXEC);
}

static bool is_named(const struct dl_phdr_info *object, const char *start)
{
	const char *slash = strrchr(object->dlpi_name, '/');

	return strncmp(slash ? slash + 1 : object->dlpi_name, start, strlen(start)) == 0;
}

static bool is_linker(const struct dl_phdr_info *object)
{
	return is_named(object, "ld-linux-x86-64.so.") || is_named(object, "ld-2.");
}

/* Before glibc 2.34, the last two make system calls of their own. */
static bool is_of_libc(const struct dl_phdr_info *object)
{
	return is_named(object, "libc.so.") || is_named(object, "libc-2.") ||
	       is_named(object, "libpthread.so.") || is_named(object, "librt.so.");
}

static int cover_object(struct dl_phdr_info *object, size_t size, void *context)
{
	(void)size;
	(void)context;
	if (is_linker(object) || (!coverage.early && is_of_libc(object)))
		cover_library(object);
	return 0;
}

void patch_process(const struct plan *known, bool early)
{
	coverage = (struct coverage){.known = known, .early = early};
	entry_vectors = vectors_choose();
	dl_iterate_phdr(cover_object, NULL);
}

/* The dynamic linker calls these two in a library that comes by LD_AUDIT. */
__attribute__((visibility("default"))) unsigned int la_version(unsigned int version)
{
	return version < LAV_CURRENT ? version : LAV_CURRENT;
}

__attribute__((visibility("default"))) unsigned int la_objopen(struct link_map *map, Lmid_t space,
							       uintptr_t *cookie)
{
	struct dl_phdr_info object = {.dlpi_addr = map->l_addr, .dlpi_name = map->l_name};
	const Elf64_Ehdr *header = (const Elf64_Ehdr *)map->l_addr;

	(void)cookie;
	tls_room_count(map->l_name);
	if (space != LM_ID_BASE || !is_of_libc(&object))
		return 0;
	object.dlpi_phdr = (const Elf64_Phdr *)(map->l_addr + header->e_phoff);
	object.dlpi_phnum = header->e_phnum;
	cover_library(&object);
	return 0;
}

static uintptr_t stub_site(uintptr_t at)
{
	uintptr_t origin;

	memcpy(&origin, &entry_stubs[at / STUB_SIZE][STUB_ORIGIN], sizeof(origin));
	return origin - SYSCALL_SIZE;
}

uintptr_t patch_site_of(uintptr_t rip, uintptr_t rcx, const uintptr_t *rsp)
{
	bool busy = rip >= (uintptr_t)entry_busy && rip < (uintptr_t)entry_idle;
	bool in_rcx = (rip >= (uintptr_t)entry_from_stub && rip < (uintptr_t)entry_end && !busy) ||
		      (rip >= (uintptr_t)entry_net_pass && rip < (uintptr_t)entry_net_call);
	uintptr_t at = rip - (uintptr_t)entry_stubs, resume = in_rcx ? rcx : entry_resume;

	if (at < sizeof(entry_stubs))
		return at % STUB_SIZE > entry_stubs[at / STUB_SIZE][STUB_PASS] ? rip
									       : stub_site(at);
	if (rip == (uintptr_t)entry_net_call)
		return *rsp - SYSCALL_SIZE;
	if (!is_own_code(rip) || !resume)
		return rip;
	at = resume - (uintptr_t)entry_stubs;
	return at < sizeof(entry_stubs) ? stub_site(at) : resume - SYSCALL_SIZE;
}
