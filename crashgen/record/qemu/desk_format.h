/* SPDX-License-Identifier: MIT */
/*
 * The bytes of the desk: the file that the plugin and the worker share. It is sparse, so only what
 * a log has used takes memory. Whoever has the turn may write to any of it.
 *
 *	head | events | accesses | touched bytes | stored pages, as marks | and as a list |
 *	marks of coverage
 */
#pragma once

#include <stdint.h>

#define DESK_MAGIC 0x314b534544ULL /* "DESK1" */
#define DESK_MEMORY_FILE 3         /* QEMU's descriptors */
#define DESK_FILE 4

#define DESK_PAGE 4096ULL
#define DESK_LINE 64ULL
#define DESK_EVENT_BYTES (1ULL << 30)
#define DESK_MAX_ACCESSES (1ULL << 25)
#define DESK_MAX_FRAMES 64
#define DESK_CODE_MARKS (1U << 17)

/*
 * An instruction is known by 48 bits. In the kernel they are the low ones of its address, and
 * DESK_KERNEL is among them. A program may be anywhere in memory, so there they are a hash of the
 * instruction's page, and its place in that page.
 */
#define DESK_CODE_BITS 48
#define DESK_KERNEL (1ULL << (DESK_CODE_BITS - 1))

enum desk_side {
	DESK_GUEST,
	DESK_WORKER,
};

enum desk_watch {
	DESK_EVENTS = 1,
	DESK_STACKS = 2,
	DESK_LOADS = 4,
};

struct desk_head {
	/* The worker sets these before QEMU starts. */
	uint64_t magic;
	uint64_t device_address; /* in the guest's physical memory */
	uint64_t device_size;
	uint32_t unit;
	uint8_t locks_fence[2]; /* in user space, and in the kernel */

	uint32_t turn;      /* a side */
	uint32_t asleep[2]; /* by side */
	uint32_t watch;
	uint32_t counts_marks;
	int32_t processor; /* of this machine, for the guest's next turn; or -1 */

	/* Each grows only after what it counts is whole, since QEMU may be killed at any time. */
	uint64_t event_bytes;
	uint64_t accesses;
	uint64_t stored_pages;

	uint32_t overflowed;
	char problem[256]; /* if set, the guest will never run again */
};

/* Those of crashgen::Kind have its values. */
enum desk_kind {
	DESK_STORE = 0,
	DESK_STREAM = 1,
	DESK_CLWB = 2,
	DESK_CLFLUSHOPT = 3,
	DESK_CLFLUSH = 4,
	DESK_FENCE = 5,
	DESK_LOCKED = 6,
	DESK_MSYNC = 7,
	DESK_STACK = 255, /* no event: it says what @stack stands for, before its first use */
};

/* The bytes of a store follow it, or the codes of a stack, innermost first. Then it is padded. */
struct desk_event {
	uint8_t kind;
	uint8_t element;
	uint8_t descends;   /* a string store that ran downwards; its elements are in that order */
	uint8_t in_program; /* and not in the kernel */
	uint32_t accesses;  /* how many there were at its end */
	uint64_t stack;
	uint64_t offset;
	uint64_t length;
};

struct desk_access {
	uint64_t offset;
	uint32_t length;
	uint32_t is_store;
};

struct desk_parts {
	struct desk_head *head;
	uint8_t *events;
	struct desk_access *accesses;
	uint64_t *touched; /* for each line, a bit for each byte that @accesses covers */
	uint8_t *page_marks;
	uint32_t *pages;
	uint8_t *code_marks;
};

static inline uint64_t desk_padded(uint64_t bytes)
{
	return (bytes + 7) & ~7ULL;
}

static inline uint64_t desk_size(uint64_t device_size)
{
	return DESK_PAGE + DESK_EVENT_BYTES + DESK_MAX_ACCESSES * sizeof(struct desk_access) +
	       device_size / 8 + desk_padded(device_size / DESK_PAGE) +
	       device_size / DESK_PAGE * sizeof(uint32_t) + DESK_CODE_MARKS;
}

static inline struct desk_parts desk_parts_of(uint8_t *desk, uint64_t device_size)
{
	struct desk_parts parts;

	parts.head = (struct desk_head *)desk;
	parts.events = desk + DESK_PAGE;
	parts.accesses = (struct desk_access *)(parts.events + DESK_EVENT_BYTES);
	parts.touched = (uint64_t *)(parts.accesses + DESK_MAX_ACCESSES);
	parts.page_marks = (uint8_t *)(parts.touched + device_size / DESK_LINE);
	parts.pages = (uint32_t *)(parts.page_marks + desk_padded(device_size / DESK_PAGE));
	parts.code_marks = (uint8_t *)(parts.pages + device_size / DESK_PAGE);
	return parts;
}

static inline uint64_t desk_mix(uint64_t state, uint64_t word)
{
	state = (state ^ word) * 0x9e3779b97f4a7c15ULL;
	return state ^ state >> 32;
}

/* The code of the first byte of a page of a program. */
static inline uint64_t desk_page_code(const uint8_t *page)
{
	uint64_t lanes[4] = {1, 2, 3, 4};

	for (unsigned int at = 0; at < DESK_PAGE; at += sizeof(lanes)) {
		uint64_t words[4];

		__builtin_memcpy(words, page + at, sizeof(words));
		for (int i = 0; i < 4; i++)
			lanes[i] = desk_mix(lanes[i], words[i]);
	}
	for (int i = 1; i < 4; i++)
		lanes[0] = desk_mix(desk_mix(lanes[0], 0), lanes[i]);
	return lanes[0] & (DESK_KERNEL - DESK_PAGE);
}
