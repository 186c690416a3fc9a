// SPDX-License-Identifier: MIT
/* What an x86-64 instruction means for persistence, read from its bytes. */
#pragma once

#include "recorder.h"

#ifdef __cplusplus
extern "C" {
#endif

#define REC_NO_REGISTER (-1)
#define REC_STACK_POINTER 4

/* segment + base + (index << scale) + displacement. Registers are numbered as they are encoded. */
struct rec_operand {
	int base;
	int index;
	int scale;
	int64_t displacement;
	bool from_next_insn; /* relative to RIP */
	bool short_address;  /* 32 bits */
	uint8_t segment;     /* its prefix, for FS and GS; else 0 */
};

struct rec_insn {
	bool fence;
	bool cpuid;
	bool serialises; /* cpuid, iret and serialize; rdtscp and lfence do not */
	bool locked;
	bool compares;    /* cmpxchg and its kin, which store only if they set ZF */
	bool repeated;    /* rep movs and rep stos, whose every round stores one element */
	bool flushes_all; /* wbinvd */
	bool streaming;
	bool masked; /* by a vector register; AVX-512's mask registers are the host's to find */

	size_t length; /* of a flush or serialize, which Valgrind cannot decode; else 0 */

	bool flush; /* The rest is set for a flush only. */
	enum rec_kind flush_kind;
	struct rec_operand operand;
};

/* Reads no byte past the end of a valid instruction. */
struct rec_insn rec_decode(const uint8_t *code);

/* What memory an instruction can touch, for a host that is not told so beforehand. */
struct rec_reach {
	bool calls;
	bool returns;
	bool switches_memory; /* mov to CR3 */
	bool has_pieces;      /* a store that may be wider than a word, or have holes */

	bool is_known; /* It touches only the stack, and @operand if it has one. */
	bool has_operand;
	struct rec_operand operand;
};

struct rec_reach rec_decode_reach(const uint8_t *code);

#ifdef __cplusplus
}
#endif
