// SPDX-License-Identifier: MIT
#include "flushes.h"

#include <stdlib.h>

#include "device.h"
#include "log.h"

struct flush {
	uint64_t code;
	enum desk_kind kind;
	struct rec_operand operand;
	unsigned int length;
};

uint32_t flushes_user_access;

static uint64_t flushed_address(const struct flush *flush)
{
	const struct rec_operand *operand = &flush->operand;
	uint64_t address = operand->displacement;

	if (operand->from_next_insn)
		address += (emulator_register(EMULATOR_RIP) & -DESK_PAGE) +
			   flush->code % DESK_PAGE + flush->length;
	if (operand->base != REC_NO_REGISTER)
		address += emulator_register(operand->base);
	if (operand->index != REC_NO_REGISTER)
		address += emulator_register(operand->index) << operand->scale;
	if (operand->short_address)
		address = (uint32_t)address;
	if (operand->segment)
		address += emulator_register(operand->segment == 0x64 ? EMULATOR_FS_BASE
								      : EMULATOR_GS_BASE);
	return address;
}

/*
 * To QEMU a flush is a no-op. On a processor it faults like a load, and the kernel then maps the
 * page, which may have been stored to through another mapping. So we raise that fault ourselves.
 */
static void on_flush(unsigned int processor, void *data)
{
	const struct flush *flush = data;
	uint64_t address = flushed_address(flush), offset = device_walk(address);

	if (offset == EMULATOR_NOWHERE && !(flush->code & DESK_KERNEL) && flushes_user_access)
		emulator_fault(flushes_user_access, address, __builtin_return_address(0));
	if (offset < device.size && log_desk.head->watch & DESK_EVENTS)
		log_flush(flush->code, flush->kind, offset);
}

/* It lives as long as QEMU does. There are few. */
void flushes_watch(struct qemu_insn *insn, uint64_t code, const struct rec_insn *meaning)
{
	struct flush *flush = malloc(sizeof(*flush));

	if (!flush)
		log_give_up("QEMU is out of memory");
	*flush = (struct flush){code, (enum desk_kind)meaning->flush_kind, meaning->operand,
				meaning->length};
	qemu_plugin_register_vcpu_insn_exec_cb(insn, on_flush, QEMU_READS_REGISTERS, flush);
}
