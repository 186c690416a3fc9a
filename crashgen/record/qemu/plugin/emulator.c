// SPDX-License-Identifier: MIT
/*
 * QEMU's interface for plugins has no event for a flush, and up to 10.0 cannot translate an
 * address. Before 9.0 it has no registers either, and from 10.1 it gives them only to a call that
 * has paid for them beforehand. A QEMU that was built with loadable modules, as Debian's is,
 * exports its own functions, and we take what is missing from those. None of this is promised to
 * work, so the self-test decides whether a QEMU is used.
 */
#include "emulator.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

#define PAGE_OFFSET 4095ULL
#define MMU_INDEX 15             /* of an access */
#define LAST_PLACE_OF_STATE 2048 /* in words, from the start of a processor */

/* GLib's GByteArray, which QEMU links. */
struct array {
	void *data;
	unsigned int length;
};

struct array *g_byte_array_new(void);

/* The start of what qemu_plugin_get_hwaddr() points to, before version 2. */
struct qemu_place {
	bool is_device;
	uint64_t address; /* off from the physical one by a constant, within one piece of memory */
};

EXPORTED int qemu_plugin_version = 1;

static struct {
	void *(*processor)(int index);
	int (*read_for_gdb)(void *processor, struct array *to, int number);
	int (*read_memory)(void *processor, uint64_t address, void *to, size_t length, bool writes);
	bool (*fill_tlb)(void *processor, uint64_t address, int size, int kind, int mmu_index,
			 bool probes, void *host_pc);
	void *(*find_memory)(void *state, uint64_t address, int stores, int mmu_index);
	/* Up to version 2, and from version 3. */
	const void *(*insn_bytes)(const struct qemu_insn *insn);
	size_t (*copy_insn)(const struct qemu_insn *insn, void *to, size_t length);
	/* Up to version 4, and from version 5. */
	uint64_t (*walk)(void *processor, uint64_t page);
	bool (*translate)(uint64_t address, uint64_t *physical);
	/* Version 1. */
	void *(*new_temporary)(int type, int kind);
	void *(*new_word)(void); /* in its place, in QEMU 8.2 */
	void (*forget_accesses)(void *processor);
} qemu;

static int version;
static const char *missing;

/* QEMU reads our version after it has loaded us, and refuses one that is too old or too new. */
__attribute__((constructor)) static void choose_version(void)
{
	if (dlsym(RTLD_DEFAULT, "qemu_plugin_read_register"))
		qemu_plugin_version = 2;
	if (dlsym(RTLD_DEFAULT, "cpu_translate_for_debug")) /* new in 11.1, as version 7 is */
		qemu_plugin_version = 7;
}

static void *need(const char *name)
{
	void *found = dlsym(RTLD_DEFAULT, name);

	missing = found ? missing : name;
	return found;
}

const char *emulator_start(const struct qemu_info *info)
{
	static char problem[200];

	if (!info->is_system || strcmp(info->target, "x86_64") != 0)
		return "it records only qemu-system-x86_64";
	if (info->processors.most != 1)
		return "the guest must have one processor";

	version = info->version;
	qemu.processor = need("qemu_get_cpu");
	qemu.read_for_gdb = need("x86_cpu_gdb_read_register");
	qemu.read_memory = need("cpu_memory_rw_debug");
	qemu.fill_tlb = need("x86_cpu_tlb_fill");
	qemu.find_memory = dlsym(RTLD_DEFAULT, "tlb_vaddr_to_host");
	if (version < 3)
		qemu.insn_bytes = need("qemu_plugin_insn_data");
	else
		qemu.copy_insn = need("qemu_plugin_insn_data");
	if (version < 5)
		qemu.walk = need("cpu_get_phys_page_debug");
	else
		qemu.translate = need("qemu_plugin_translate_vaddr");
	if (version < 2) {
		qemu.new_word = dlsym(RTLD_DEFAULT, "tcg_temp_new_i32");
		qemu.new_temporary = qemu.new_word ? NULL : need("tcg_temp_new_internal");
		qemu.forget_accesses = dlsym(RTLD_DEFAULT, "qemu_plugin_disable_mem_helpers");
	}
	if (!missing)
		return NULL;
	(void)snprintf(problem, sizeof(problem),
		       "this QEMU does not export %s; one that is built with modules may", missing);
	return problem;
}

static emulator_on_block *on_block;

/* Version 7 passes the block and our data, and those before it the plugin and the block. */
static void on_translation(void *first, void *second)
{
	on_block(version < 7 ? second : first);
}

void emulator_watch_blocks(uint64_t plugin, emulator_on_block *call)
{
	on_block = call;
	qemu_plugin_register_vcpu_tb_trans_cb(plugin, on_translation, NULL);
}

static void *processor(void)
{
	static void *only;

	if (!only)
		only = qemu.processor(0);
	return only;
}

void emulator_insn_bytes(const struct qemu_insn *insn, uint8_t bytes[EMULATOR_INSN_BYTES])
{
	size_t length = qemu_plugin_insn_size(insn);

	length = length < EMULATOR_INSN_BYTES ? length : EMULATOR_INSN_BYTES;
	memset(bytes, 0, EMULATOR_INSN_BYTES);
	if (qemu.copy_insn)
		qemu.copy_insn(insn, bytes, length);
	else
		memcpy(bytes, qemu.insn_bytes(insn), length);
}

/*
 * In version 1, registers are in memory only at the start of a block and at an access. So the
 * instruction must start one. When a block needs too many temporaries, QEMU translates it again at
 * half the length, and we use them all up until it ends before the instruction. Unlike single
 * steps, such blocks are still chained to each other.
 */
void emulator_need_registers(size_t index)
{
	while (version < 2 && index) {
		if (qemu.new_word)
			qemu.new_word();
		else
			qemu.new_temporary(0, 0);
	}
}

uint64_t emulator_register(int number)
{
	static const int for_gdb[EMULATOR_REGISTERS] = {0,  2,  3,  1,  7,  6,  4,  5,  8,  9,
							10, 11, 12, 13, 14, 15, 16, 24, 25, 29};
	static struct array *bytes;
	uint64_t value = 0;

	if (!bytes)
		bytes = g_byte_array_new();
	bytes->length = 0;
	qemu.read_for_gdb(processor(), bytes, for_gdb[number]);
	if (bytes->length >= sizeof(value))
		memcpy(&value, bytes->data, sizeof(value));
	return value;
}

/* A processor holds its state, and that starts with the registers. We know them by their values. */
uint64_t *emulator_live_registers(void)
{
	static bool has_looked;
	static uint64_t *state;
	uint64_t values[EMULATOR_RIP + 1], *words;

	if (has_looked || !qemu.find_memory)
		return state;
	has_looked = true;
	words = processor();
	for (int number = 0; number <= EMULATOR_RIP; number++)
		values[number] = emulator_register(number);
	for (int at = 0; !state && at < LAST_PLACE_OF_STATE; at++)
		if (memcmp(words + at, values, sizeof(values)) == 0)
			state = words + at;
	return state;
}

uint8_t *emulator_memory(uint32_t access, uint64_t address, bool stores)
{
	return qemu.find_memory(emulator_live_registers(), address, stores,
				(int)(access & MMU_INDEX));
}

uint64_t emulator_walk(uint64_t address)
{
	uint64_t page = address & ~PAGE_OFFSET;

	if (qemu.walk)
		page = qemu.walk(processor(), page);
	else if (!qemu.translate(page, &page))
		page = EMULATOR_NOWHERE;
	return page == EMULATOR_NOWHERE ? page : page + (address & PAGE_OFFSET);
}

/* Version 1's own function for this is slow, and wrong by a constant too. */
uint64_t emulator_locate(uint32_t access, uint64_t address, uint64_t low, uint64_t high)
{
	static uint64_t bias = EMULATOR_NOWHERE;
	const struct qemu_place *place = qemu_plugin_get_hwaddr(access, address);
	uint64_t physical;

	if (version >= 2 && place)
		return qemu_plugin_hwaddr_phys_addr(place);
	if (!place || place->is_device) /* which is also the answer if the TLB has lost the page */
		return emulator_walk(address);
	if (bias != EMULATOR_NOWHERE)
		return place->address - bias;

	physical = emulator_walk(address);
	if (low <= physical && physical < high)
		bias = place->address - physical;
	return physical;
}

uint64_t emulator_read_word(uint64_t address)
{
	uint64_t word = 0;

	return qemu.read_memory(processor(), address, &word, sizeof(word), false) ? 0 : word;
}

void emulator_fault(uint32_t access, uint64_t address, void *host_pc)
{
	qemu.fill_tlb(processor(), address, 1, 0, (int)(access & MMU_INDEX), false, host_pc);
}

/* QEMU 7.2 would go on to report what an interrupt pushes, for one. */
void emulator_end_accesses(void)
{
	if (qemu.forget_accesses)
		qemu.forget_accesses(processor());
}
