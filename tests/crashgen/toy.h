/* SPDX-License-Identifier: MIT */
/* A small persistent program for the worker's tests, with a choice of bugs. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define TOY_IMAGE_SIZE 65536
#define TOY_RECORD 1024

enum toy_bug {
	TOY_CORRECT,
	TOY_NO_DATA_FENCE,
	TOY_PLAIN_STORE,
	TOY_RETIRES_EARLY, /* in recovery */
	TOY_HIDDEN_STORE,
	TOY_HIDDEN_STORE_IN_RECOVERY,
	TOY_HIDDEN_STORE_IN_A_USED_LINE, /* in recovery */
	TOY_HIDDEN_LOAD,
	/* These strike when recovery finds the log committed. */
	TOY_NULL_POINTER,
	TOY_PAST_THE_END,
	TOY_BEFORE_THE_START,
	TOY_LOOPS_ON_IMAGE,
	TOY_SPINS,
	TOY_RECURSES,
};

/* Records are appended behind a count. Two counters move together through a redo log. */
struct toy {
	uint64_t records, pad0[7];
	uint64_t left, pad1[7];
	uint64_t right, pad2[7];
	uint64_t committed, pad3[7];
	uint64_t logged, pad4[7];
	uint8_t data[8][TOY_RECORD];
};

struct toy_view {
	uint64_t records;
	uint64_t bad_bytes;
	uint64_t left;
	uint64_t right;
};

void toy_format(struct toy *toy);
void toy_append(struct toy *toy, enum toy_bug bug);
void toy_count(struct toy *toy, enum toy_bug bug);
void toy_recover(struct toy *toy, enum toy_bug bug);
void toy_look(const struct toy *toy, enum toy_bug bug, struct toy_view *view);

void toy_copy(void *to, const void *from, size_t length);

/* Touches the image in the way numbered @way, and returns the length of the access. */
size_t toy_access(uint8_t *image, int way);

/* toy_x86.c */

/* Runs the instruction numbered @way on the line @at. Returns whether it spoilt no register. */
int toy_instruction(uint8_t *at, int way);

enum toy_routine {
	TOY_COPY,
	TOY_ZERO,
	TOY_MEMCPY,
	TOY_WORD, /* the first 8 bytes, by one cached store */
	TOY_FLUSH,
	TOY_DRAIN,
};

void toy_call(enum toy_routine routine, uint8_t *to, const uint8_t *from, size_t length);
