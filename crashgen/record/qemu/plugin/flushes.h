/* SPDX-License-Identifier: MIT */
/* QEMU reports no access for a flush, so we work out its address from the guest's registers. */
#pragma once

#include "../../common/decode.h"
#include "api.h"

/* Any recent access by user space. It gives the privilege with which a flush there faults. */
extern uint32_t flushes_user_access;

/* During translation, after emulator_need_registers(). */
void flushes_watch(struct qemu_insn *insn, uint64_t code, const struct rec_insn *meaning);
