// SPDX-License-Identifier: MIT
#include "decode.h"

#define MAX_PREFIXES 14
#define REX_B 1
#define REX_X 2

enum map {
	MAP_PLAIN,
	MAP_0F,
	MAP_0F38,
	MAP_0F3A,
};

struct encoding {
	bool operand_size, address_size, lock, repeat, vector;
	uint8_t segment, rex, opcode;
	unsigned int map;
	const uint8_t *modrm;
};

static bool take_prefix(struct encoding *found, uint8_t byte)
{
	if (byte == 0x66)
		found->operand_size = true;
	else if (byte == 0x67)
		found->address_size = true;
	else if (byte == 0xf0)
		found->lock = true;
	else if (byte == 0xf2 || byte == 0xf3)
		found->repeat = true;
	else if (byte == 0x64 || byte == 0x65)
		found->segment = byte;
	else if (byte != 0x26 && byte != 0x2e && byte != 0x36 && byte != 0x3e && byte >> 4 != 4)
		return false;
	found->rex = byte >> 4 == 4 ? byte : 0; /* REX counts only as the last prefix. */
	return true;
}

static struct encoding split(const uint8_t *code)
{
	struct encoding found = {0};

	for (int i = 0; i < MAX_PREFIXES && take_prefix(&found, *code); i++)
		code++;
	found.vector = *code == 0xc5 || *code == 0xc4 || *code == 0x62;
	if (*code == 0xc5) {
		found.map = MAP_0F;
		code += 2;
	} else if (found.vector) {
		found.map = code[1] & (*code == 0xc4 ? 0x1f : 0x07);
		found.rex = ~code[1] >> 5 & (REX_B | REX_X);
		code += *code == 0xc4 ? 3 : 4;
	} else if (*code == 0x0f) {
		found.map = code[1] == 0x38 ? MAP_0F38 : code[1] == 0x3a ? MAP_0F3A : MAP_0F;
		code += found.map == MAP_0F ? 1 : 2;
	}
	found.opcode = *code;
	found.modrm = code + 1;
	return found;
}

static bool names_memory(const struct encoding *found)
{
	return *found->modrm >> 6 != 3;
}

static int extension(const struct encoding *found)
{
	return *found->modrm >> 3 & 7;
}

/* Returns the end of the operand. */
static const uint8_t *read_operand(const struct encoding *found, struct rec_operand *operand)
{
	const uint8_t *code = found->modrm;
	int mode = *code >> 6, base = *code++ & 7;
	bool indexed = base == 4;
	int32_t displacement = 0;

	operand->index = REC_NO_REGISTER;
	if (indexed) {
		int index = (*code >> 3 & 7) | (found->rex & REX_X ? 8 : 0);

		operand->index = index == 4 ? REC_NO_REGISTER : index;
		operand->scale = *code >> 6;
		base = *code++ & 7;
	}
	operand->base = base | (found->rex & REX_B ? 8 : 0);
	if (mode == 0 && base == 5) {
		operand->base = REC_NO_REGISTER;
		operand->from_next_insn = !indexed;
	}
	if (mode == 1) {
		displacement = (*code++ ^ 0x80) - 0x80;
	} else if (mode == 2 || operand->base == REC_NO_REGISTER) {
		__builtin_memcpy(&displacement, code, sizeof(displacement));
		code += sizeof(displacement);
	}
	operand->displacement = displacement;
	operand->short_address = found->address_size;
	operand->segment = found->segment;
	return code;
}

/* 0F AE holds the fences and the flushes, beside xsaveopt, tpause and others. */
static void decode_group_15(const struct encoding *found, const uint8_t *code,
			    struct rec_insn *insn)
{
	if (found->vector || found->repeat || found->lock || extension(found) < 6)
		return;
	if (!names_memory(found)) {
		insn->fence = !found->operand_size;
		return;
	}
	if (extension(found) == 7)
		insn->flush_kind = found->operand_size ? REC_CLFLUSHOPT : REC_CLFLUSH;
	else if (found->operand_size)
		insn->flush_kind = REC_CLWB;
	else
		return;
	insn->flush = true;
	insn->length = read_operand(found, &insn->operand) - code;
}

struct rec_insn rec_decode(const uint8_t *code)
{
	struct encoding found = split(code);
	struct rec_insn insn = {.locked = found.lock};

	switch (found.map << 8 | found.opcode) {
	case 0x086: /* xchg, which needs no prefix to lock */
	case 0x087:
		insn.locked = names_memory(&found);
		break;
	case 0x0a4: /* movs */
	case 0x0a5:
	case 0x0aa: /* stos */
	case 0x0ab:
		insn.repeated = found.repeat;
		break;
	case 0x0cf: /* iret */
		insn.serialises = true;
		break;
	case 0x101: /* serialize, beside rdtscp and others */
		insn.serialises = *found.modrm == 0xe8 && !found.operand_size && !found.repeat &&
				  !found.lock && !found.vector;
		insn.length = insn.serialises ? found.modrm + 1 - code : 0;
		break;
	case 0x109:
		insn.flushes_all = !found.vector;
		break;
	case 0x1a2:
		insn.cpuid = insn.serialises = true;
		break;
	case 0x1ae:
		decode_group_15(&found, code, &insn);
		break;
	case 0x1b0:
	case 0x1b1:
		insn.compares = true;
		break;
	case 0x1c7: /* cmpxchg8b and cmpxchg16b, beside xsavec and others */
		insn.compares = extension(&found) == 1;
		break;
	case 0x1f7:
		insn.masked = insn.streaming = true;
		break;
	case 0x22e: /* vmaskmovps, vmaskmovpd and vpmaskmov */
	case 0x22f:
	case 0x28e:
		insn.masked = true;
		break;
	case 0x12b: /* movntps, movntpd, movntss and movntsd */
	case 0x1c3: /* movnti */
	case 0x1e7: /* movntq and movntdq */
	case 0x2f8: /* movdir64b */
	case 0x2f9: /* movdiri */
		insn.streaming = true;
		break;
	default:
		break;
	}
	return insn;
}

/* The common instructions that touch only their operand. An opcode has its map above it. */
static bool has_only_operand(unsigned int opcode)
{
	static const uint16_t ranges[][2] = {
		{0x063, 0x063}, {0x069, 0x069}, {0x06b, 0x06b}, {0x080, 0x08b}, {0x0c0, 0x0c1},
		{0x0c6, 0x0c7}, {0x0d0, 0x0d3}, {0x0d8, 0x0df}, {0x0f6, 0x0f7}, {0x0fe, 0x0ff},
		{0x110, 0x117}, {0x128, 0x12f}, {0x140, 0x176}, {0x17e, 0x17f}, {0x190, 0x19f},
		{0x1af, 0x1b1}, {0x1b6, 0x1b7}, {0x1ba, 0x1ba}, {0x1bc, 0x1c7}, {0x1d0, 0x1f6}};

	for (size_t i = 0; i < sizeof(ranges) / sizeof(*ranges); i++)
		if (ranges[i][0] <= opcode && opcode <= ranges[i][1])
			return true;
	return opcode < 0x40 && (opcode & 7) < 4;
}

/* push, pop, leave, and the jumps that have their target in them */
static bool has_no_operand(unsigned int opcode)
{
	return opcode >> 4 == 0x05 || opcode >> 4 == 0x07 || opcode >> 4 == 0x18 ||
	       opcode == 0x068 || opcode == 0x06a || opcode == 0x09c || opcode == 0x09d ||
	       opcode == 0x0c9 || opcode == 0x0e9 || opcode == 0x0eb;
}

static bool stores_in_pieces(unsigned int opcode)
{
	static const uint16_t opcodes[] = {0x0d9, 0x0db, 0x0dd, 0x0df, 0x111, 0x129,
					   0x12b, 0x17f, 0x1ae, 0x1c7, 0x1e7, 0x1f7,
					   0x22e, 0x22f, 0x28e, 0x319, 0x31d, 0x339};

	for (size_t i = 0; i < sizeof(opcodes) / sizeof(*opcodes); i++)
		if (opcodes[i] == opcode)
			return true;
	return false;
}

struct rec_reach rec_decode_reach(const uint8_t *code)
{
	struct encoding found = split(code);
	unsigned int opcode = found.map << 8 | found.opcode;
	struct rec_reach reach = {
		.calls = opcode == 0x0e8 || (opcode == 0x0ff && extension(&found) == 2),
		.returns = opcode == 0x0c2 || opcode == 0x0c3,
		.switches_memory = opcode == 0x122 && extension(&found) == 3,
		.has_pieces = stores_in_pieces(opcode),
		.is_known = has_only_operand(opcode) || has_no_operand(opcode),
		.has_operand = has_only_operand(opcode) && names_memory(&found),
	};

	if (reach.has_operand)
		read_operand(&found, &reach.operand);
	return reach;
}
