// SPDX-License-Identifier: MIT
/*
 * The QEMU recorder: a TCG plugin that logs what an unmodified x86-64 guest does to its device.
 *
 * QEMU shows us each block of the guest's code once, as it translates it. We decode the
 * instructions, and ask for a call at those that matter: the trap, flushes and fences, calls and
 * returns, and whatever could reach the device. All that a call needs to know of its instruction
 * is packed into the word that QEMU passes to it.
 */
#include <stdio.h>
#include <string.h>

#include "../../common/decode.h"
#include "../trap.h"
#include "calls.h"
#include "device.h"
#include "flushes.h"
#include "log.h"
#include "rounds.h"

/* Above an instruction's code. */
#define STREAMS (1ULL << DESK_CODE_BITS)
#define REPEATS (STREAMS << 1)
#define COMPARES (STREAMS << 2)
#define HAS_PIECES (STREAMS << 3)
#define LOCKS (STREAMS << 4)

static uint64_t executions;  /* of instructions that store in pieces */
static uint8_t compared[32]; /* what cmpxchg has loaded, by offset */

static uint64_t code_of(const void *data)
{
	return (uintptr_t)data & (STREAMS - 1);
}

static void *as_data(uint64_t word)
{
	return (void *)(uintptr_t)word; /* NOLINT(performance-no-int-to-ptr) */
}

/* A cmpxchg that fails writes back what it has loaded. That is no store of the program's. */
static bool is_write_back(bool is_store, uint64_t offset, unsigned int length)
{
	bool same = is_store;

	for (uint64_t at = offset; at < offset + length; at++) {
		same &= compared[at % sizeof(compared)] == log_device[at];
		compared[at % sizeof(compared)] = log_device[at];
	}
	return same;
}

static inline void note(uint64_t insn, bool is_store, uint64_t offset, unsigned int length)
{
	if (offset >= device.size)
		return;
	/* A lock elsewhere may be unrelated. One on the device is how lock-free code commits. */
	if (insn & LOCKS && log_awaits_fence)
		log_fence(insn & (STREAMS - 1), DESK_LOCKED);
	if (insn & COMPARES && is_write_back(is_store, offset, length))
		return;
	if (!is_store)
		log_load(offset, length);
	else
		log_store(&(struct log_store){insn & (STREAMS - 1), offset, length,
					      (insn & STREAMS) != 0, (insn & REPEATS) != 0,
					      insn & HAS_PIECES ? executions : 0});
}

__attribute__((noinline)) static void note_access(uint64_t insn, uint32_t access, uint64_t address,
						  uint64_t offset)
{
	unsigned int length = 1U << qemu_plugin_mem_size_shift(access);
	unsigned int room = DESK_PAGE - address % DESK_PAGE;
	bool is_store = qemu_plugin_mem_is_store(access);

	if (length > room) {
		uint64_t rest = device_walk(address + room);

		if (offset >= device.size || rest >= device.size || rest != offset + room) {
			note(insn & ~REPEATS, is_store, offset, room);
			note(insn & ~REPEATS, is_store, rest, length - room);
			return;
		}
	}
	note(insn, is_store, offset, length);
}

static void on_access(unsigned int processor, uint32_t access, uint64_t address, void *data)
{
	uint64_t offset = device_offset(access, address);

	if (offset < device.size || address % DESK_PAGE > DESK_PAGE - DEVICE_WIDEST_ACCESS)
		note_access((uintptr_t)data, access, address, offset);
}

static void on_round(unsigned int processor, uint32_t access, uint64_t address, void *data)
{
	rounds_note(code_of(data), access, address);
	on_access(processor, access, address, data);
}

/* Above the code are whether it copies, and then the size of its elements. */
static void on_next_round(unsigned int processor, void *data)
{
	uint64_t above = (uintptr_t)data >> DESK_CODE_BITS;

	rounds_run_ahead(code_of(data), above >> 1, above & 1);
}

static void on_pieces(unsigned int processor, void *data)
{
	executions++;
}

static void on_call(unsigned int processor, uint32_t access, uint64_t address, void *data)
{
	if (!((uintptr_t)data & DESK_KERNEL))
		flushes_user_access = access;
	calls_enter(address, (uintptr_t)data);
	emulator_end_accesses();
}

static void on_call_through_memory(unsigned int processor, uint32_t access, uint64_t address,
				   void *data)
{
	if (qemu_plugin_mem_is_store(access))
		on_call(processor, access, address, data);
	else
		on_access(processor, access, address, as_data(code_of(data)));
}

static void on_return(unsigned int processor, uint32_t access, uint64_t address, void *data)
{
	calls_leave(address);
	emulator_end_accesses();
}

static void on_new_tables(unsigned int processor, void *data)
{
	calls_switch_process();
}

static void on_fence(unsigned int processor, void *data)
{
	if (log_awaits_fence)
		log_fence(code_of(data), DESK_FENCE);
}

static void on_locked(unsigned int processor, void *data)
{
	if (log_awaits_fence)
		log_fence(code_of(data), DESK_LOCKED);
}

static void on_flush_all(unsigned int processor, void *data)
{
	if (log_desk.head->watch & DESK_EVENTS)
		log_flush_all(code_of(data));
}

static void on_trap(unsigned int processor, void *data)
{
	log_hand_over();
}

static void on_mark(unsigned int processor, void *data)
{
	if (log_desk.head->counts_marks)
		log_desk.code_marks[(uintptr_t)data] = true;
}

static void before(struct qemu_insn *insn, qemu_on_insn *call, uint64_t word)
{
	qemu_plugin_register_vcpu_insn_exec_cb(insn, call, QEMU_NO_REGISTERS, as_data(word));
}

static void at_accesses(struct qemu_insn *insn, qemu_on_access *call, uint64_t word)
{
	qemu_plugin_register_vcpu_mem_cb(insn, call, QEMU_NO_REGISTERS, QEMU_LOADS_AND_STORES,
					 as_data(word));
}

static void watch_order(struct qemu_insn *insn, uint64_t code, const struct rec_insn *meaning)
{
	bool locks_fence = log_desk.head->locks_fence[(code & DESK_KERNEL) != 0];

	if (meaning->flushes_all)
		before(insn, on_flush_all, code);
	else if (meaning->fence || (meaning->serialises && locks_fence))
		before(insn, on_fence, code);
	else if (meaning->locked && locks_fence)
		before(insn, on_locked, code);
}

/* No stack, no variable of a program or of a thread, and none of a processor is on the device. */
static bool is_elsewhere(const struct rec_operand *operand, uint64_t code)
{
	return operand->base == REC_STACK_POINTER || operand->from_next_insn ||
	       operand->segment == (code & DESK_KERNEL ? 0x65 : 0x64);
}

static void watch_accesses(struct qemu_insn *insn, uint64_t code, const uint8_t *bytes,
			   const struct rec_insn *meaning)
{
	struct rec_reach reach = rec_decode_reach(bytes);

	if (reach.calls) {
		at_accesses(insn, reach.has_operand ? on_call_through_memory : on_call,
			    code | (uint64_t)qemu_plugin_insn_size(insn) << DESK_CODE_BITS);
	} else if (reach.returns) {
		at_accesses(insn, on_return, code);
	} else if (reach.switches_memory) {
		before(insn, on_new_tables, 0);
	} else if (!reach.is_known || (reach.has_operand && !is_elsewhere(&reach.operand, code))) {
		if (reach.has_pieces)
			before(insn, on_pieces, 0);
		at_accesses(insn, on_access,
			    code | meaning->streaming * STREAMS | meaning->repeated * REPEATS |
				    meaning->compares * COMPARES | reach.has_pieces * HAS_PIECES |
				    meaning->locked * LOCKS);
	}
}

/* Returns whether it is a string instruction that has a short cut. */
static bool watch_rounds(struct qemu_insn *insn, uint64_t code, const uint8_t *bytes, bool is_first)
{
	bool copies;
	uint64_t element = rounds_element(bytes, &copies);

	if (!element || !(code & DESK_KERNEL))
		return false;
	if (is_first)
		before(insn, on_next_round, code | (element << 1 | copies) << DESK_CODE_BITS);
	at_accesses(insn, on_round, code | REPEATS);
	return true;
}

/* The displacement of the no-op of trap.h, or else 0. */
static uint32_t magic_of(const uint8_t *bytes)
{
	uint32_t magic = 0;

	if (memcmp(bytes, "\x0f\x1f\x80", 3) == 0)
		memcpy(&magic, bytes + 3, sizeof(magic));
	return magic;
}

/* Fetching code is no load to QEMU, nor would it notice that the worker has changed the image. */
static uint64_t page_code(const struct qemu_insn *first)
{
	uint64_t address = qemu_plugin_insn_vaddr(first);
	const uint8_t *host = qemu_plugin_insn_haddr(first);

	if ((int64_t)address < 0)
		return DESK_KERNEL | (address & (DESK_KERNEL - DESK_PAGE));
	if (device_walk(address) < device.size)
		log_give_up(
			"the guest runs code that lies on the device, which cannot be recorded");
	return host ? desk_page_code(host - address % DESK_PAGE) : 0;
}

/* Each instruction of a block starts in the same page. */
static void on_translation(struct qemu_block *block)
{
	uint64_t page = page_code(qemu_plugin_tb_get_insn(block, 0));

	for (size_t i = 0; i < qemu_plugin_tb_n_insns(block); i++) {
		struct qemu_insn *insn = qemu_plugin_tb_get_insn(block, i);
		uint64_t code = page | qemu_plugin_insn_vaddr(insn) % DESK_PAGE;
		uint8_t bytes[EMULATOR_INSN_BYTES];
		struct rec_insn meaning;

		emulator_insn_bytes(insn, bytes);
		meaning = rec_decode(bytes);
		if (magic_of(bytes) == GUEST_TRAP_MAGIC) {
			before(insn, on_trap, 0);
		} else if (magic_of(bytes) - GUEST_MARK_MAGIC < DESK_CODE_MARKS) {
			before(insn, on_mark, magic_of(bytes) - GUEST_MARK_MAGIC);
		} else if (meaning.flush) {
			emulator_need_registers(i);
			flushes_watch(insn, code, &meaning);
		} else if (!watch_rounds(insn, code, bytes, i == 0)) {
			watch_order(insn, code, &meaning);
			watch_accesses(insn, code, bytes, &meaning);
		}
	}
}

int qemu_plugin_install(uint64_t plugin, const struct qemu_info *info, int argc, char **argv)
{
	const char *problem = emulator_start(info);

	if (!problem)
		problem = log_start();
	if (problem) {
		(void)fprintf(stderr, "the recorder cannot start: %s\n", problem);
		return 1;
	}
	device.address = log_desk.head->device_address;
	device.size = log_desk.head->device_size;
	emulator_watch_blocks(plugin, on_translation);
	return 0;
}
