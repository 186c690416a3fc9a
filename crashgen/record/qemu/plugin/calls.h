/* SPDX-License-Identifier: MIT */
/*
 * Call stacks, for code with no frame pointers and no tables to unwind it by.
 *
 * Beside each word of a stack that holds a return address, we keep a frame: the call that pushed
 * it, and the frame that was innermost then. A call adds a frame. A return goes back to whatever
 * was innermost when its word was pushed. That is all it takes to follow a switch of threads too,
 * since the new thread at once returns through a word of its own stack. The first call after a
 * system call has a frame of the program before it, so a stack runs on from the kernel into that.
 */
#pragma once

#include "../desk_format.h"
#include "emulator.h"

/* @call has the instruction's code, and its length above that. */
void calls_enter(uint64_t word, uint64_t call);
void calls_leave(uint64_t word);
/* The guest is about to change to the memory of another process. */
void calls_switch_process(void);

/* A number for the present run of the innermost function. */
uint64_t calls_current(void);
/* Gives at most @room codes of the calls that led here, innermost first. Returns how many. */
unsigned int calls_list(uint64_t *codes, unsigned int room);
