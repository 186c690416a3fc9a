// SPDX-License-Identifier: MIT
#include "rounds.h"

#include <string.h>

#include "calls.h"
#include "device.h"
#include "log.h"

enum {
	RAX = 0,
	RCX = 1,
	RSI = 6,
	RDI = 7
};

/* The last round that QEMU has made. */
static struct {
	uint64_t code;
	uint64_t call;
	uint64_t stored_at;
	uint32_t load, store;
} round_made;

unsigned int rounds_element(const uint8_t *bytes, bool *copies)
{
	bool is_wide = bytes[1] == 0x48;
	uint8_t opcode = bytes[1 + is_wide];

	*copies = (opcode | 1) == 0xa5;
	if (bytes[0] != 0xf3 || !(*copies || (opcode | 1) == 0xab))
		return 0;
	if (!(opcode & 1))
		return 1;
	return is_wide ? 8 : 4;
}

void rounds_note(uint64_t code, uint32_t access, uint64_t address)
{
	if (!qemu_plugin_mem_is_store(access)) {
		round_made.load = access;
		return;
	}
	round_made.code = code;
	round_made.call = calls_current();
	round_made.stored_at = address;
	round_made.store = access;
}

static uint64_t at_most_to_page_end(uint64_t rounds, uint64_t address, unsigned int element)
{
	uint64_t room = (DESK_PAGE - address % DESK_PAGE) >> __builtin_ctz(element);

	return rounds < room ? rounds : room;
}

static bool copy(uint8_t *to, uint64_t address, uint64_t length)
{
	const uint8_t *from = emulator_memory(round_made.load, address, false);
	uint64_t offset;

	if (!from || (from < to + length && to < from + length))
		return false;
	offset = device_offset(round_made.load, address);
	if (offset < device.size)
		log_load(offset, length);
	memcpy(to, from, length);
	return true;
}

static void fill(uint8_t *to, uint64_t value, unsigned int element, uint64_t length)
{
	if (element == 1 || !value) {
		memset(to, (uint8_t)value, length);
		return;
	}
	for (uint64_t at = 0; at < length; at += element)
		memcpy(to + at, &value, element);
}

void rounds_run_ahead(uint64_t code, unsigned int element, bool copies)
{
	uint64_t *registers = emulator_live_registers();
	uint64_t rounds, length;
	uint8_t *to;

	if (!registers || round_made.code != code || round_made.call != calls_current() ||
	    registers[RDI] != round_made.stored_at + element)
		return;
	rounds = at_most_to_page_end(registers[RCX], registers[RDI], element);
	rounds = copies ? at_most_to_page_end(rounds, registers[RSI], element) : rounds;
	length = rounds * element;
	to = rounds ? emulator_memory(round_made.store, registers[RDI], true) : NULL;
	if (!to || device_offset(round_made.store, registers[RDI]) < device.size)
		return;

	if (!copies)
		fill(to, registers[RAX], element, length);
	else if (!copy(to, registers[RSI], length))
		return;
	registers[RCX] -= rounds;
	registers[RDI] += length;
	registers[RSI] += copies ? length : 0;
}
