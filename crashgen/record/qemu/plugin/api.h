/* SPDX-License-Identifier: MIT */
/*
 * What we use of QEMU's interface for TCG plugins, and is the same in all its versions. Debian
 * packages no header for it. emulator.c has the rest.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define EXPORTED __attribute__((visibility("default")))

struct qemu_block;
struct qemu_insn;
struct qemu_place;

struct qemu_info {
	const char *target;
	int oldest_version, version;
	bool is_system;
	struct {
		int at_start, most;
	} processors;
};

enum qemu_registers {
	QEMU_NO_REGISTERS,
	QEMU_READS_REGISTERS,
};

/* QEMU 7.2 confuses the flags for only loads and only stores. */
#define QEMU_LOADS_AND_STORES 3

/* It comes before the instruction. */
typedef void qemu_on_insn(unsigned int processor, void *data);
/* It comes after each of the instruction's accesses. @access says of what kind that was. */
typedef void qemu_on_access(unsigned int processor, uint32_t access, uint64_t address, void *data);

/* Before version 7 it ignores @data. emulator.c knows what @call gets. */
void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t plugin, void (*call)(void *, void *),
					   void *data);
void qemu_plugin_register_vcpu_insn_exec_cb(struct qemu_insn *insn, qemu_on_insn *call,
					    enum qemu_registers registers, void *data);
void qemu_plugin_register_vcpu_mem_cb(struct qemu_insn *insn, qemu_on_access *call,
				      enum qemu_registers registers, int kinds, void *data);

size_t qemu_plugin_tb_n_insns(const struct qemu_block *block);
struct qemu_insn *qemu_plugin_tb_get_insn(const struct qemu_block *block, size_t index);
size_t qemu_plugin_insn_size(const struct qemu_insn *insn);
uint64_t qemu_plugin_insn_vaddr(const struct qemu_insn *insn);
void *qemu_plugin_insn_haddr(const struct qemu_insn *insn);

unsigned int qemu_plugin_mem_size_shift(uint32_t access);
bool qemu_plugin_mem_is_store(uint32_t access);
struct qemu_place *qemu_plugin_get_hwaddr(uint32_t access, uint64_t address);
uint64_t qemu_plugin_hwaddr_phys_addr(const struct qemu_place *place);

EXPORTED int qemu_plugin_install(uint64_t plugin, const struct qemu_info *info, int argc,
				 char **argv);
