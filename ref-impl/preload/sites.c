// SPDX-License-Identifier: MIT
/*
 * The bytes of `syscall` also occur inside other instructions, so each function that has them is
 * decoded from its start. That also shows where its branches lead.
 */
#include <string.h>
#include <sys/syscall.h>

#include "sites.h"
#include "x86.h"

#define MAX_FUNCTION (256 << 10)
#define NUMBER_REACH 48 /* bytes from loading a call's number to the call */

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
};

static uint8_t marks[MAX_FUNCTION + 1]; /* for each byte of the function in hand */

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

static struct function function_around(const struct code *code, const uint8_t *at)
{
	uint32_t low = 0, high = code->function_count;

	while (high - low > 1) {
		uint32_t middle = low + (high - low) / 2;

		if (function_start(code, middle) <= at)
			low = middle;
		else
			high = middle;
	}
	return function_numbered(code, low);
}

/* Older linkers put constants in the same segment, before and after the functions. */
static const uint8_t *code_next_candidate(const struct code *code, const uint8_t *from)
{
	const uint8_t *first = function_start(code, 0);
	const uint8_t *end = function_numbered(code, code->function_count - 1).end;

	return x86_find_syscall_bytes(from > first ? from : first,
				      end < code->end ? end : code->end);
}

/* Fills in the marks, and returns how far it could decode. */
static const uint8_t *function_mark(const struct code *code, const struct function *function)
{
	ptrdiff_t size = function->end - function->start, at = 0;
	struct insn insn;

	if (size > MAX_FUNCTION)
		return function->start;
	memset(marks, 0, size + 1);
	while (at < size && x86_decode(function->start + at, code->end, &insn)) {
		marks[at] |= STARTS_INSN;
		at += insn.len;
		if (insn.branches && at + insn.distance >= 0 && at + insn.distance < size)
			marks[at + insn.distance] |= BRANCHED_TO;
	}
	return function->start + at;
}

static uint8_t *mark_of(const struct function *function, const uint8_t *at)
{
	return &marks[at - function->start];
}

/* The instruction that is the only way to reach @at, or NULL. */
static const uint8_t *only_way_to(const struct function *function, const uint8_t *at)
{
	if (at == function->start || (*mark_of(function, at) & BRANCHED_TO))
		return NULL;
	do
		at--;
	while (!(*mark_of(function, at) & STARTS_INSN));
	return at;
}

static bool site_grow_back(const struct function *function, struct site *site)
{
	const uint8_t *before = only_way_to(function, site->start);
	struct insn insn;

	if (!before || (*mark_of(function, before) & REPLACED) ||
	    !x86_decode(before, function->end, &insn) || !insn.movable)
		return false;
	site->start = before;
	return true;
}

static bool site_grow_on(const struct function *function, struct site *site, bool last)
{
	struct insn insn;

	if (*mark_of(function, site->end) != STARTS_INSN ||
	    !x86_decode(site->end, function->end, &insn) ||
	    !(insn.movable || (last && insn.returns)))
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
 * A jump table, or a function's cold part, could lead to a place that has no mark. So the fewest
 * instructions are taken, and by choice the test of the call's result, which nothing else needs.
 */
static bool site_choose(const struct function *function, const uint8_t *syscall, struct site *site)
{
	static const struct {
		uint8_t before, after;
	} shapes[] = {{0, 1}, {1, 0}, {0, 1}, {1, 1}, {2, 0}, {0, 2}, {2, 1}, {1, 2}};

	for (size_t i = tests_result(syscall + SYSCALL_SIZE) ? 0 : 1;
	     i < sizeof(shapes) / sizeof(*shapes); i++) {
		bool fits = true;

		*site = (struct site){syscall, syscall, syscall + SYSCALL_SIZE};
		for (int n = 0; n < shapes[i].before; n++)
			fits = fits && site_grow_back(function, site);
		for (int n = 1; n <= shapes[i].after; n++)
			fits = fits && site_grow_on(function, site, n == shapes[i].after);
		if (!fits || site->end - site->start < JUMP_SIZE)
			continue;
		for (const uint8_t *at = site->start; at < site->end; at++)
			*mark_of(function, at) |= REPLACED;
		return true;
	}
	return false;
}

static bool site_is_wanted(const struct function *function, const uint8_t *syscall,
			   number_filter *wanted)
{
	const uint8_t *before = only_way_to(function, syscall);
	long number = before ? x86_loaded_number(before) : -1;

	return number < 0 || wanted(number);
}

/* Unwinders know this code by its bytes, and its description starts a byte early on purpose. */
static bool is_signal_return(const struct code *code, const uint8_t *syscall)
{
	return syscall - code->start >= 7 && syscall[-7] == 0x48 &&
	       x86_loaded_number(syscall - 7) == SYS_rt_sigreturn;
}

int sites_find(const struct code *code, number_filter *wanted, struct site *sites, int room,
	       const uint8_t **stuck)
{
	struct function function = {0};
	const uint8_t *decoded = NULL;
	int count = 0;

	for (const uint8_t *at = code->start; (at = code_next_candidate(code, at)); at++) {
		if (is_signal_return(code, at))
			continue;
		if (!decoded || at >= function.end) {
			function = function_around(code, at);
			decoded = function_mark(code, &function);
		}
		*stuck = at;
		if (decoded <= at || decoded < function.described_end)
			return -1;
		if (!(*mark_of(&function, at) & STARTS_INSN) ||
		    !site_is_wanted(&function, at, wanted))
			continue;
		if (count == room || !site_choose(&function, at, &sites[count++]))
			return -1;
	}
	return count;
}

/* Whether both are instructions, with no branch and no other system call between them. */
static bool leads_to(const struct code *code, const uint8_t *load, const uint8_t *syscall)
{
	const uint8_t *at = function_around(code, load).start;
	struct insn insn;

	while (at < load && x86_decode(at, code->end, &insn))
		at += insn.len;
	if (at != load)
		return false;
	while (at < syscall && x86_decode(at, code->end, &insn) && !insn.branches &&
	       !insn.returns && !(at[0] == 0x0f && at[1] == 0x05)) {
		if (at != load && x86_loaded_number(at) >= 0)
			return false;
		at += insn.len;
	}
	return at == syscall;
}

const uint8_t *sites_find_numbered(const struct code *code, number_filter *wanted)
{
	for (const uint8_t *at = code->start; (at = code_next_candidate(code, at)); at++) {
		for (int back = JUMP_SIZE; back <= NUMBER_REACH && back <= at - code->start;
		     back++) {
			long number = x86_loaded_number(at - back);

			if (number >= 0 && wanted(number) && leads_to(code, at - back, at))
				return at;
		}
	}
	return NULL;
}
