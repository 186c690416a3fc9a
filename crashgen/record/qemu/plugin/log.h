/* SPDX-License-Identifier: MIT */
/* The plugin's side of the desk. Offsets are those of the device, and lie within it. */
#pragma once

#include <stdbool.h>

#include "../desk_format.h"

/* One access, of at most 16 bytes. QEMU makes a wider store, or a string store, of several. */
struct log_store {
	uint64_t code;
	uint64_t offset;
	unsigned int length;
	bool streams;
	bool is_round;      /* a whole element of a string store */
	uint64_t execution; /* equal for the pieces of one store; 0 if there is only one */
};

/* Maps the desk and the device. Returns null, or what went wrong. */
const char *log_start(void);

extern struct desk_parts log_desk;
extern const uint8_t *log_device;
/* A flush or a streaming store has been logged since the last fence. */
extern bool log_awaits_fence;

void log_load(uint64_t offset, unsigned int length);
/* It follows the store, so the device has the bytes. */
void log_store(const struct log_store *store);
void log_flush(uint64_t code, enum desk_kind kind, uint64_t offset);
void log_fence(uint64_t code, enum desk_kind kind);
void log_flush_all(uint64_t code);

/* Gives the worker the turn, and waits to get it back. */
void log_hand_over(void);
/* The guest has done what cannot be recorded. */
_Noreturn void log_give_up(const char *problem);
