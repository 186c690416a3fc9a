/* SPDX-License-Identifier: MIT */
/*
 * A short cut for the kernel's `rep movs` and `rep stos`. QEMU runs each round as a block of its
 * own, and a mount spends much of its time so, on copying blocks and clearing pages.
 *
 * QEMU makes the first round, which shows the direction and the privilege. Before the next, we make
 * all the rounds that stay within the same pages, and move the registers on. Anything out of the
 * ordinary is left to QEMU: a fault, an overlap, a page that holds code, a store to the device.
 */
#pragma once

#include "api.h"

/* The size of its elements if @bytes are such an instruction, with no other prefix; else 0. */
unsigned int rounds_element(const uint8_t *bytes, bool *copies);
/* After each access of its rounds. */
void rounds_note(uint64_t code, uint32_t access, uint64_t address);
/* Before a round that starts a block. */
void rounds_run_ahead(uint64_t code, unsigned int element, bool copies);
