// SPDX-License-Identifier: MIT
/*
 * The bytes of `syscall` also occur inside other instructions, so every function is decoded from
 * its start. That also shows where branches lead.
 */
#include <stddef.h>
#include <string.h>

#include "kernel.h"
#include "sites.h"
#include "x86.h"

/* A row of .eh_frame_hdr, relative to the start of that section. */
struct function_entry {
	int32_t start, description;
};

struct function {
	const uint8_t *start;
	const uint8_t *described_end;
	const uint8_t *end; /* where the next starts; clone's `syscall` has no description */
};

enum mark {
	STARTS_INSN = 1,
	BRANCHED_TO = 2,
	REPLACED = 4,
	UNDECODED = 8, /* in a function with an instruction that we do not know */
};

struct survey {
	const struct code *code;
	uint8_t *marks; /* for each byte of the code, and one more */
};

bool code_of_object(const struct dl_phdr_info *object, struct code *out)
{
	/* Version 1, with the encodings that every linker uses. */
	static const uint8_t usual_header[] = {1, 0x1b, 0x03, 0x3b};
	int segments = 0;

	*out = (struct code){0};
	for (int i = 0; i < object->dlpi_phnum; i++) {
		const Elf64_Phdr *segment = &object->dlpi_phdr[i];
		const uint8_t *at = (const uint8_t *)(object->dlpi_addr + segment->p_vaddr);

		if (segment->p_type == PT_LOAD && (segment->p_flags & PF_X)) {
			out->start = at;
			out->end = at + segment->p_filesz;
			segments++;
		} else if (segment->p_type == PT_GNU_EH_FRAME &&
			   memcmp(at, usual_header, sizeof(usual_header)) == 0) {
			out->table_base = at;
			memcpy(&out->function_count, at + 8, sizeof(out->function_count));
			out->functions = (const struct function_entry *)(at + 12);
		}
	}
	return segments == 1 && out->function_count;
}

static const uint8_t *function_start(const struct code *code, uint32_t index)
{
	return code->table_base + code->functions[index].start;
}

static struct function function_numbered(const struct code *code, uint32_t index)
{
	struct function function = {.start = function_start(code, index)};
	uint32_t size;

	memcpy(&size, code->table_base + code->functions[index].description + 12, sizeof(size));
	function.described_end = function.start + size;
	function.end = index + 1 < code->function_count ? function_start(code, index + 1)
							: function.described_end;
	return function;
}

/* Older linkers put constants in the same segment, before and after the functions. */
static const uint8_t *code_next_candidate(const struct code *code, const uint8_t *from)
{
	const uint8_t *first = function_start(code, 0);
	const uint8_t *end = function_numbered(code, code->function_count - 1).end;

	return x86_find_syscall_bytes(from > first ? from : first,
				      end < code->end ? end : code->end);
}

static uint8_t *mark_of(const struct survey *survey, const uint8_t *at)
{
	return &survey->marks[at - survey->code->start];
}

static void survey_function(const struct survey *survey, struct function function)
{
	const struct code *code = survey->code;
	const uint8_t *at = function.start;
	struct insn insn;

	if (function.start < code->start || function.end > code->end)
		return;
	*mark_of(survey, at) |= BRANCHED_TO;
	while (at < function.end && x86_decode(at, code->end, &insn)) {
		*mark_of(survey, at) |= STARTS_INSN;
		at += insn.len;
		if (insn.branches && insn.distance >= code->start - at &&
		    insn.distance < code->end - at)
			*mark_of(survey, at + insn.distance) |= BRANCHED_TO;
	}
	for (at = at < function.described_end ? function.start : at; at < function.end; at++)
		*mark_of(survey, at) |= UNDECODED;
}

/* The instruction that is the only way to reach @at, or NULL. */
static const uint8_t *only_way_to(const struct survey *survey, const uint8_t *at)
{
	if (*mark_of(survey, at) & BRANCHED_TO)
		return NULL;
	do
		at--;
	while (!(*mark_of(survey, at) & STARTS_INSN));
	return at;
}

static bool site_grow_back(const struct survey *survey, struct site *site)
{
	const uint8_t *before = only_way_to(survey, site->start);
	struct insn insn;

	if (!before || (*mark_of(survey, before) & REPLACED) ||
	    !x86_decode(before, survey->code->end, &insn) || !insn.movable)
		return false;
	site->start = before;
	return true;
}

static bool site_grow_on(const struct survey *survey, struct site *site, bool last)
{
	struct insn insn;

	if (*mark_of(survey, site->end) != STARTS_INSN ||
	    !x86_decode(site->end, survey->code->end, &insn) ||
	    !(insn.movable || (last && (insn.returns || insn.condition != NOT_A_JUMP))))
		return false;
	site->end += insn.len;
	return true;
}

/* `cmp $-4096, %rax` and its like. */
static bool tests_result(const uint8_t *at)
{
	return at[0] == 0x3d || (at[0] == 0x48 && at[1] == 0x3d);
}

/*
 * A jump table could lead to a place that has no mark. So the fewest
 * instructions are taken, and by choice the test of the call's result, which nothing else needs.
 */
static bool site_choose(const struct survey *survey, const uint8_t *syscall, struct site *site)
{
	static const struct {
		uint8_t before, after;
	} shapes[] = {{0, 1}, {1, 0}, {0, 1}, {1, 1}, {2, 0}, {0, 2}, {2, 1}, {1, 2}};

	for (size_t i = tests_result(syscall + SYSCALL_SIZE) ? 0 : 1;
	     i < sizeof(shapes) / sizeof(*shapes); i++) {
		bool fits = true;

		*site = (struct site){syscall, syscall, syscall + SYSCALL_SIZE};
		for (int n = 0; n < shapes[i].before; n++)
			fits = fits && site_grow_back(survey, site);
		for (int n = 1; n <= shapes[i].after; n++)
			fits = fits && site_grow_on(survey, site, n == shapes[i].after);
		if (!fits || site->end - site->start < JUMP_SIZE ||
		    site->end - site->start > MAX_SITE_SIZE)
			continue;
		for (const uint8_t *at = site->start; at < site->end; at++)
			*mark_of(survey, at) |= REPLACED;
		return true;
	}
	return false;
}

/* Unwinders know this code by its bytes, and its description starts a byte early on purpose. */
static bool is_signal_return(const struct code *code, const uint8_t *syscall)
{
	static const uint8_t load_number[] = {0x48, 0xc7, 0xc0, SYS_rt_sigreturn, 0, 0, 0};

	return syscall - code->start >= (ptrdiff_t)sizeof(load_number) &&
	       memcmp(syscall - sizeof(load_number), load_number, sizeof(load_number)) == 0;
}

int sites_find(const struct code *code, struct site *sites, int room)
{
	size_t size = code->end - code->start + 1;
	const struct survey survey = {code, pages_map(size)};
	int count = 0;

	if (!survey.marks)
		return 0;
	for (uint32_t i = 0; i < code->function_count; i++)
		survey_function(&survey, function_numbered(code, i));
	for (const uint8_t *at = code->start; (at = code_next_candidate(code, at)); at++)
		if (count < room &&
		    (*mark_of(&survey, at) & (STARTS_INSN | UNDECODED)) == STARTS_INSN &&
		    !is_signal_return(code, at) && site_choose(&survey, at, &sites[count]))
			count++;
	kernel(SYS_munmap, survey.marks, size);
	return count;
}
