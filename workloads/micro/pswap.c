// SPDX-License-Identifier: MIT
/* Backs two ranges, and swaps them to and fro. Each swap is timed alone, and checked after. */
#include <inttypes.h>
#include <stdio.h>

#include "ctk/pm.h"
#include "pswap.h"

/* Both ranges are aligned for every level of the PPT. */
#define MAX_PAGES (1ULL << 24)
#define RANGE_A (MAX_PAGES * CTK_PAGE)
#define RANGE_B (2 * RANGE_A)
#define FLAG 0

#define MARKS 64            /* pages of a range that are stamped and checked, and its last */
#define MAX_SWAPS 64        /* in a sample */
#define PAGE_BUDGET 65536   /* fewer swaps of long ranges, down to one */
#define BOUNCE (16 * BLOCK) /* stays in the cache */

static const char usage[] =
	"usage: ctfs-pswap pswap|memcpy PAGES IMAGE-BYTES DIR|DEVDAX-TO-ERASE\n"
	"       ctfs-pswap kmod-mapped|kmod-unmapped PAGES IMAGE-BYTES DEVICE-TO-ERASE\n";

struct method {
	const char *name;
	int64_t (*swap)(struct space *space, uint64_t pages);
	bool kmod;
	bool mapped; /* every page is in use by the process before each swap */
};

static int64_t swap_entries(struct space *space, uint64_t pages)
{
	return space_pswap(space, RANGE_A, RANGE_B, pages, FLAG);
}

/* The least that a copy must do: each byte is written to PM once. A crash would tear it. */
static int64_t swap_bytes(struct space *space, uint64_t pages)
{
	static uint8_t bounce[BOUNCE];

	for (uint64_t at = 0, len; at < pages * CTK_PAGE; at += len) {
		void *a, *b;

		len = min64(BOUNCE, pages * CTK_PAGE - at);
		a = ctk_resolve(&space->ctk, RANGE_A + at, &len);
		b = ctk_resolve(&space->ctk, RANGE_B + at, &len);
		memcpy(bounce, a, len);
		pm_copy(a, b, len);
		pm_copy(b, bounce, len);
	}
	pm_drain();
	return 0;
}

static const struct method methods[] = {
	{.name = "pswap", .swap = swap_entries},
	{.name = "memcpy", .swap = swap_bytes},
	{.name = "kmod-unmapped", .swap = swap_entries, .kmod = true},
	{.name = "kmod-mapped", .swap = swap_entries, .kmod = true, .mapped = true},
};

/* The offset of a marked page. They are spread evenly, from the first page to the last. */
static uint64_t mark_offset(uint64_t pages, uint64_t mark)
{
	return mark * (pages - 1) / MARKS * CTK_PAGE;
}

/* A marked page starts with the address that it had at first. */
static void marks_write(const struct space *space, uint64_t pages)
{
	for (uint64_t mark = 0; mark <= MARKS; mark++) {
		uint64_t offset = mark_offset(pages, mark);

		*space_word(space, RANGE_A + offset) = RANGE_A + offset;
		*space_word(space, RANGE_B + offset) = RANGE_B + offset;
	}
}

/* A mapped range is also read through its mapping, where a stale page would show. */
static bool word_is(const struct space *space, uint64_t addr, uint64_t value, bool mapped)
{
	const uint64_t *word = space_peek(space, addr);

	if (word && *word == value && (!mapped || *space_word(space, addr) == value))
		return true;
	complain("wrong data: after a swap, the word at %#" PRIx64 " is not %#" PRIx64, addr,
		 value);
	return false;
}

static bool marks_check(const struct space *space, const struct method *method, uint64_t pages,
			bool swapped)
{
	uint64_t in_a = swapped ? RANGE_B : RANGE_A, in_b = swapped ? RANGE_A : RANGE_B;

	for (uint64_t mark = 0; mark <= MARKS; mark++) {
		uint64_t offset = mark_offset(pages, mark);

		if (!word_is(space, RANGE_A + offset, in_a + offset, method->mapped) ||
		    !word_is(space, RANGE_B + offset, in_b + offset, method->mapped))
			return false;
	}
	return method->swap != swap_entries || word_is(space, FLAG, 1, false);
}

static void ranges_map(const struct space *space, uint64_t pages)
{
	for (uint64_t at = 0; at < pages * CTK_PAGE; at += CTK_PAGE) {
		(void)*space_word(space, RANGE_A + at);
		(void)*space_word(space, RANGE_B + at);
	}
}

/* The first swap is not counted: it takes the page faults, and drops the marks' mappings. */
static enum status swaps_time(struct space *space, const struct method *method, uint64_t pages,
			      struct sample *sample, int64_t *pairs)
{
	uint64_t swaps = max64(min64(PAGE_BUDGET / pages, MAX_SWAPS), 1);

	marks_write(space, pages);
	for (uint64_t swap = 0; swap <= swaps; swap++) {
		if (swap == 1)
			*sample = (struct sample){.calls = swaps};
		if (method->mapped)
			ranges_map(space, pages);
		clock_start(sample);
		*pairs = method->swap(space, pages);
		clock_stop(sample);
		if (*pairs < 0)
			complain("pswap: %s", strerror((int)-*pairs));
		if (*pairs < 0 || !marks_check(space, method, pages, swap % 2 == 0))
			return STATUS_FAILED;
	}
	return STATUS_OK;
}

static const struct method *method_find(const char *name)
{
	for (size_t i = 0; i < sizeof(methods) / sizeof(*methods); i++)
		if (!strcmp(methods[i].name, name))
			return &methods[i];
	return NULL;
}

/* Its file has no name, so a signal can end it at once. */
int main(int argc, char **argv)
{
	const struct method *method = argc == 5 ? method_find(argv[1]) : NULL;
	struct sample sample = {0};
	uint64_t pages, size;
	struct space space;
	int64_t pairs = 0;

	if (!method || !parse_number(argv[2], &pages) || !parse_number(argv[3], &size) || !pages ||
	    pages > MAX_PAGES || size < CTK_MIN_SIZE || size > CTK_MAX_SIZE || size % CTK_PAGE) {
		fputs(usage, stderr);
		return STATUS_USAGE;
	}
	if (!(method->kmod ? space_open_kmod : space_open_embedded)(&space, argv[4], size) ||
	    !space_back(&space, FLAG, 1) || !space_back(&space, RANGE_A, pages) ||
	    !space_back(&space, RANGE_B, pages))
		return STATUS_UNAVAILABLE;
	if (swaps_time(&space, method, pages, &sample, &pairs))
		return STATUS_FAILED;

	print_sample(&sample, space.dax);
	printf(", \"pairs\": %" PRId64 "}\n", pairs);
	return fflush(stdout) ? STATUS_UNAVAILABLE : STATUS_OK;
}
