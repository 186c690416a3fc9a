/* SPDX-License-Identifier: MIT */
/* All that differs between versions of QEMU, or is no part of its interface for plugins. */
#pragma once

#include "api.h"

#define EMULATOR_NOWHERE UINT64_MAX
#define EMULATOR_INSN_BYTES 32 /* more than any has, so that a decoder can run on */

/* After those that instructions encode, 0 to 15. */
enum {
	EMULATOR_RCX = 1,
	EMULATOR_RIP = 16,
	EMULATOR_FS_BASE,
	EMULATOR_GS_BASE,
	EMULATOR_CR3,
	EMULATOR_REGISTERS,
};

/* Returns null, or why this QEMU will not do. */
const char *emulator_start(const struct qemu_info *info);

/* It comes when a block is translated. */
typedef void emulator_on_block(struct qemu_block *block);
void emulator_watch_blocks(uint64_t plugin, emulator_on_block *call);

void emulator_insn_bytes(const struct qemu_insn *insn, uint8_t bytes[EMULATOR_INSN_BYTES]);
/*
 * During translation: makes registers right in a call before instruction @index of the block. It
 * may not return, and the block is then translated again.
 */
void emulator_need_registers(size_t index);
/* Right in such a call, and in one for an access. Of RIP, only the page is. */
uint64_t emulator_register(int number);
/*
 * In a call before the first instruction of a block: registers 0 to 15 themselves, which may be
 * changed. Null if this QEMU does not let us find them, or emulator_memory().
 */
uint64_t *emulator_live_registers(void);
/* Only then: where an access like @access would go. Null unless it is plain and allowed. */
uint8_t *emulator_memory(uint32_t access, uint64_t address, bool stores);

/* The physical address, by the guest's page tables; or EMULATOR_NOWHERE. */
uint64_t emulator_walk(uint64_t address);
/*
 * The same for an access that was just made, and far quicker. It is exact from @low to @high, and
 * for any other address only sure to be outside them.
 */
uint64_t emulator_locate(uint32_t access, uint64_t address, uint64_t low, uint64_t high);
/* 0 if it cannot be read. */
uint64_t emulator_read_word(uint64_t address);

/*
 * In a call from the translated code at @host_pc, before an instruction: raises the fault that a
 * load like @access would get at @address, and does not return if there is one.
 */
void emulator_fault(uint32_t access, uint64_t address, void *host_pc);
/* For an instruction that ends its block: no later access is to be reported as its own. */
void emulator_end_accesses(void);
