// SPDX-License-Identifier: MIT
#include "calls.h"

#define PAGES 256 /* of stacks; that which has gone longest without a call makes room */
#define HINTS 256
#define LARGEST_FRAME (1 << 20)

struct frame {
	uint64_t word; /* its address; 0 once the call has returned */
	uint64_t call;
	uint64_t number;
	struct frame *outer;
};

static struct frame frames[PAGES][DESK_PAGE / sizeof(uint64_t)];
static uint64_t page_numbers[PAGES], last_calls[PAGES];
static uint8_t hints[HINTS];

static struct frame unknown = {.outer = &unknown};
static struct frame *innermost = &unknown;
static uint64_t calls;
static uint64_t process; /* above the number of any page; 0 if it has to be looked up */

static bool in_kernel(uint64_t address)
{
	return (int64_t)address < 0;
}

__attribute__((noinline)) static uint8_t find_page(uint64_t number)
{
	unsigned int oldest = 0;

	for (unsigned int page = 0; page < PAGES; page++)
		if (page_numbers[page] == number)
			return page;
	for (unsigned int page = 1; page < PAGES; page++)
		oldest = last_calls[page] < last_calls[oldest] ? page : oldest;
	page_numbers[oldest] = number;
	last_calls[oldest] = calls;
	return oldest;
}

void calls_switch_process(void)
{
	process = 0;
}

/* The stacks of two processes may be at the same address. */
static inline uint64_t page_number(uint64_t word)
{
	if (in_kernel(word))
		return word / DESK_PAGE;
	if (!process)
		process = emulator_register(EMULATOR_CR3) / DESK_PAGE << 36;
	return word / DESK_PAGE ^ process;
}

static inline unsigned int page_of(uint64_t word)
{
	uint64_t number = page_number(word);
	uint8_t *hint = &hints[(number ^ number >> 8) % HINTS];

	if (page_numbers[*hint] != number)
		*hint = find_page(number);
	return *hint;
}

void calls_enter(uint64_t word, uint64_t call)
{
	unsigned int page = page_of(word);
	struct frame *frame = &frames[page][word % DESK_PAGE / sizeof(word)];

	*frame = (struct frame){word, call, ++calls, innermost};
	last_calls[page] = calls;
	innermost = frame;
}

/* Whether the address in @word is the one after the call of @frame. */
static bool returns_from(const struct frame *frame, uint64_t word)
{
	uint64_t next = frame->call + (frame->call >> DESK_CODE_BITS);

	return (uint32_t)emulator_read_word(word) == (uint32_t)next;
}

/*
 * A process never returns from its last system call. Linux starts a new thread by a return through
 * the very word that this call has used, and the thread must not inherit the dead process's frames.
 */
static bool is_forged(const struct frame *frame)
{
	return !returns_from(frame, frame->word);
}

void calls_leave(uint64_t word)
{
	struct frame *frame = &frames[page_of(word)][word % DESK_PAGE / sizeof(word)];

	/* At a fault or an interrupt, Linux's error_entry() moves its own return address. */
	if (frame->word != word && in_kernel(word) && in_kernel(innermost->word) &&
	    returns_from(innermost, word)) {
		innermost->word = 0;
		innermost = innermost->outer;
		return;
	}
	if (frame->word != word) {
		innermost = &unknown;
		return;
	}
	if (frame != innermost && in_kernel(word) && is_forged(frame))
		innermost = &unknown;
	else
		innermost = frame->outer;
	frame->word = 0;
}

uint64_t calls_current(void)
{
	return innermost->number;
}

/* If not, @outer is on the stack that an interrupt has left, or was abandoned by exec or longjmp.
 */
static bool is_caller(const struct frame *outer, const struct frame *inner)
{
	if (!outer->word || outer->number >= inner->number)
		return false;
	if (in_kernel(inner->word) && !in_kernel(outer->word))
		return true;
	return outer->word > inner->word && outer->word - inner->word < LARGEST_FRAME;
}

unsigned int calls_list(uint64_t *codes, unsigned int room)
{
	unsigned int count = 0;

	for (const struct frame *frame = innermost; frame->word && count < room;
	     frame = frame->outer) {
		codes[count++] = frame->call & ((1ULL << DESK_CODE_BITS) - 1);
		if (!is_caller(frame->outer, frame))
			break;
	}
	return count;
}
