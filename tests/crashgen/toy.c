// SPDX-License-Identifier: MIT
/* The tests find lines by the tags in brackets. */
#include "toy.h"

#include <stdio.h>
#include <string.h>

#include "ctk/pm.h"

/* The recorder gets no hook for these. */
static void hidden_store(uint64_t *word)
{
	__asm__ volatile("movq $1, %0" : "=m"(*word));
}

static uint64_t hidden_load(const void *word)
{
	uint64_t value;

	__asm__ volatile("movq (%1), %0" : "=r"(value) : "r"(word) : "memory");
	return value;
}

void toy_format(struct toy *toy)
{
	pm_zero(toy, offsetof(struct toy, data));
	pm_drain();
}

void toy_append(struct toy *toy, enum toy_bug bug)
{
	uint8_t record[TOY_RECORD];
	uint64_t count = toy->records;

	memset(record, (int)count + 1, sizeof(record));
	pm_copy(toy->data[count], record, sizeof(record)); /* [data] */
	if (bug != TOY_NO_DATA_FENCE)
		pm_drain(); /* [data fence] */
	if (bug == TOY_HIDDEN_STORE)
		hidden_store(&toy->pad0[0]);
	if (bug == TOY_PLAIN_STORE)
		toy->records = count + 1; /* [plain store] */
	else
		pm_store64(&toy->records, count + 1); /* [count] */
	pm_drain();                                   /* [count fence] */
	pm_drain();                                   /* [spare fence] */
}

static void toy_apply(struct toy *toy, int retire_early)
{
	pm_store64(&toy->left, toy->logged);
	pm_store64(&toy->right, toy->logged);
	if (!retire_early)
		pm_drain(); /* [apply fence] */
	pm_store64(&toy->committed, 0);
	pm_drain(); /* [retire fence] */
}

void toy_count(struct toy *toy, enum toy_bug bug)
{
	(void)bug;
	pm_phase_enter(PM_PHASE_LOG_WRITE);
	pm_store64(&toy->logged, toy->left + 1);
	pm_drain();
	pm_phase_leave();
	pm_phase_enter(PM_PHASE_LOG_COMMIT);
	pm_store64(&toy->committed, 1);
	pm_drain();
	pm_phase_leave();
	pm_phase_enter(PM_PHASE_LOG_APPLY);
	toy_apply(toy, 0);
	pm_phase_leave();
}

static __attribute__((noinline)) uint64_t toy_recurse(volatile uint64_t *above)
{
	volatile uint64_t here[32] = {*above};

	return *above ? toy_recurse(here) + here[0] : 0;
}

static void toy_misbehave(struct toy *toy, enum toy_bug bug)
{
	volatile uint8_t *bytes = (volatile uint8_t *)toy;

	if (bug == TOY_NULL_POINTER)
		*(volatile uint64_t *)toy->pad0[0] = 1; /* [null] */
	if (bug == TOY_PAST_THE_END)
		memset((uint8_t *)toy + TOY_IMAGE_SIZE - 4, 0, 8); /* [past] */
	if (bug == TOY_BEFORE_THE_START)
		(void)bytes[-1]; /* [before] */
	if (bug == TOY_LOOPS_ON_IMAGE)
		while (*(volatile uint64_t *)&toy->committed)
			;
	if (bug == TOY_SPINS)
		for (;;)
			;
	if (bug == TOY_RECURSES)
		toy_recurse(&toy->committed);
	if (bug == TOY_HIDDEN_STORE_IN_RECOVERY)
		hidden_store((uint64_t *)toy->data[7]);
	if (bug == TOY_HIDDEN_STORE_IN_A_USED_LINE)
		hidden_store(&toy->pad3[0]);
}

void toy_recover(struct toy *toy, enum toy_bug bug)
{
	if (!toy->committed)
		return;
	toy_misbehave(toy, bug);
	toy_apply(toy, bug == TOY_RETIRES_EARLY);
}

void toy_look(const struct toy *toy, enum toy_bug bug, struct toy_view *view)
{
	view->records = bug == TOY_HIDDEN_LOAD ? hidden_load(&toy->records) : toy->records;
	view->left = toy->left;
	view->right = toy->right;
	view->bad_bytes = 0;
	for (uint64_t i = 0; i < view->records; i++)
		for (size_t j = 0; j < TOY_RECORD; j++)
			view->bad_bytes += toy->data[i][j] != i + 1;
}

void toy_copy(void *to, const void *from, size_t length)
{
	memcpy(to, from, length);
}

struct wide {
	uint64_t words[6];
};

struct __attribute__((packed)) crooked {
	uint8_t pad;
	uint64_t word;
};

struct wide toy_sink;

size_t toy_access(uint8_t *image, int way)
{
	static const uint8_t poisoned[8] = {0xdb, 0xdb, 0xdb, 0, 0, 0, 0, 0};
	char text[32];

	switch (way) {
	case 0:
		(*(uint32_t *)image)++;
		return 4;
	case 1:
		toy_sink = *(struct wide *)image;
		return sizeof(toy_sink);
	case 2:
		toy_sink.words[0] = ((struct crooked *)(image - 1))->word;
		return 8;
	case 3:
		memcpy(&toy_sink, image, 24);
		return 24;
	case 4:
		return memcmp(image, poisoned, sizeof(poisoned)) ? 4 : 0;
	case 5:
		return strnlen((const char *)image, 11);
	case 6:
		return memchr(image, 0, 13) ? 0 : 13;
	case 7:
		return (size_t)snprintf(text, sizeof(text), "%d%%%.1f%.*s", 1, 2.0, 6, image) - 5;
	case 8:
		return 8 * (pm_skip_zeros((const uint64_t *)image, 512) + 1);
	case 9:
		__atomic_fetch_add((uint64_t *)image, 1, __ATOMIC_RELAXED);
		return 8;
	default:
		return 0;
	}
}
