// SPDX-License-Identifier: MIT
#include <emmintrin.h>
#include <string.h>

#include "x86.h"

#define MAX_INSN 15
#define REX_W 8
#define REX_R 4
#define REX_B 1
#define RSP 4

/*
 * What follows each opcode, sixteen to a row, after the maps in Intel's manual, volume 2D:
 *
 *   .  nothing            m  ModRM              M  ModRM and a byte      Z  ModRM and a z
 *   b  a byte             w  two bytes          e  three bytes           a  an address
 *   z  two or four bytes  v  a z, or eight      j  a short branch        J  a long branch
 *   t  m or M, by ModRM   T  m or Z, by ModRM   x  an escape to another map
 *   p  it is a prefix     r  it is REX          !  it is not valid
 */
static const char one_byte_map[] = "mmmmbz!!mmmmbz!x"
				   "mmmmbz!!mmmmbz!!"
				   "mmmmbzp!mmmmbzp!"
				   "mmmmbzp!mmmmbzp!"
				   "rrrrrrrrrrrrrrrr"
				   "................"
				   "!!xmppppzZbM...."
				   "jjjjjjjjjjjjjjjj"
				   "MZ!Mmmmmmmmmmmmm"
				   "..........!....."
				   "aaaa....bz......"
				   "bbbbbbbbvvvvvvvv"
				   "MMw.xxMZe.w..b!."
				   "mmmm!!!.mmmmmmmm"
				   "jjjjbbbbJJ!j...."
				   "p.pp..tT......mm";

static const char two_byte_map[] = "mmmm!.....!.!m.M"
				   "mmmmmmmmmmmmmmmm"
				   "mmmm!!!!mmmmmmmm"
				   "......!.x!x!!!!!"
				   "mmmmmmmmmmmmmmmm"
				   "mmmmmmmmmmmmmmmm"
				   "mmmmmmmmmmmmmmmm"
				   "MMMMmmm.mm!!mmmm"
				   "JJJJJJJJJJJJJJJJ"
				   "mmmmmmmmmmmmmmmm"
				   "...mMm!!...mMmmm"
				   "mmmmmmmmmmMmmmmm"
				   "mmMmMMMm........"
				   "mmmmmmmmmmmmmmmm"
				   "mmmmmmmmmmmmmmmm"
				   "mmmmmmmmmmmmmmmm";

struct decoder {
	const uint8_t *at;
	unsigned int map; /* 0 for one-byte opcodes, 1 after 0f, and so on */
	uint8_t rex, opcode;
	bool short_operand, short_address;
	const uint8_t *rip_part;
	bool may_change_rsp;
};

static char decode_in_map(struct decoder *d, unsigned int map)
{
	d->map = map;
	d->opcode = *d->at++;
	if (map == 1)
		return two_byte_map[d->opcode];
	if (map == 3)
		return 'M';
	return map == 2 || map == 5 || map == 6 ? 'm' : '!';
}

/* 0f, VEX and EVEX. */
static char decode_escape(struct decoder *d)
{
	const uint8_t *payload = d->at;
	char form;

	switch (d->opcode) {
	case 0xc5:
		d->at += 1;
		return decode_in_map(d, 1);
	case 0xc4:
		d->at += 2;
		return decode_in_map(d, *payload & 0x1f);
	case 0x62:
		d->at += 3;
		form = decode_in_map(d, *payload & 7);
		return form == '!' && d->map == 1 ? 'm' : form;
	default:
		form = decode_in_map(d, 1);
		return form == 'x' ? decode_in_map(d, d->opcode == 0x38 ? 2 : 3) : form;
	}
}

static char decode_opcode(struct decoder *d)
{
	for (int prefixes = 0; prefixes < MAX_INSN; prefixes++) {
		char form;

		d->opcode = *d->at++;
		form = one_byte_map[d->opcode];
		if (form != 'p' && form != 'r')
			return form == 'x' ? decode_escape(d) : form;
		d->rex = form == 'r' ? d->opcode : 0;
		d->short_operand |= d->opcode == 0x66;
		d->short_address |= d->opcode == 0x67;
	}
	return '!';
}

/* Returns its middle field. */
static unsigned int decode_modrm(struct decoder *d)
{
	unsigned int mod = *d->at >> 6, reg = *d->at >> 3 & 7, base = *d->at & 7;
	bool keeps_reg = d->map == 0 && d->opcode >= 0x80 && d->opcode <= 0x89 &&
			 d->opcode != 0x86 && d->opcode != 0x87;

	d->at++;
	d->rip_part = mod == 0 && base == 5 ? d->at : NULL;
	d->may_change_rsp = (reg == RSP && !keeps_reg && !(d->rex & REX_R)) ||
			    (mod == 3 && base == RSP && !(d->rex & REX_B));
	if (mod != 3 && base == 4)
		base = *d->at++ & 7;
	if (mod == 1)
		d->at += 1;
	else if (mod == 2 || (mod == 0 && base == 5))
		d->at += 4;
	return reg;
}

/* The size of the immediate that is left, or -1. */
static int decode_operands(struct decoder *d, char form)
{
	int z = d->short_operand && !(d->rex & REX_W) ? 2 : 4;

	if (form == 'm' || form == 'M' || form == 'Z')
		decode_modrm(d);
	switch (form) {
	case '.':
	case 'm':
		return 0;
	case 't':
		return decode_modrm(d) < 2 ? 1 : 0;
	case 'T':
		return decode_modrm(d) < 2 ? z : 0;
	case 'M':
	case 'b':
	case 'j':
		return 1;
	case 'w':
		return 2;
	case 'e':
		return 3;
	case 'J':
		return 4;
	case 'Z':
	case 'z':
		return z;
	case 'v':
		return d->rex & REX_W ? 8 : z;
	case 'a':
		return d->short_address ? 4 : 8;
	default:
		return -1;
	}
}

/* Moves, arithmetic and comparisons. */
static bool is_simple(const struct decoder *d)
{
	uint8_t op = d->opcode;

	if (d->map == 1)
		return op == 0x10 || op == 0x11 || op == 0x28 || op == 0x29 || op == 0xef ||
		       (op & 0xf0) == 0x40 || (op & 0xf6) == 0xb6;
	if (d->map != 0)
		return false;
	if ((op & 0xf8) == 0xb8)
		return (op & 7) != RSP || (d->rex & REX_B);
	if (op == 0xc6 || op == 0xc7)
		return d->at[0] != 0xf8; /* xabort and xbegin */
	return op < 0x40 || op == 0x63 || (op >= 0x80 && op <= 0x8b) || op == 0x8d || op == 0x98 ||
	       op == 0xf7;
}

static int jump_condition(const struct decoder *d)
{
	if (d->map == 0 && (d->opcode == 0xe9 || d->opcode == 0xeb))
		return JUMP_ALWAYS;
	if (d->map <= 1 && (d->opcode & 0xf0) == (d->map ? 0x80 : 0x70))
		return d->opcode & 0x0f;
	return NOT_A_JUMP;
}

bool x86_decode(const uint8_t *code, const uint8_t *end, struct insn *out)
{
	struct decoder d = {.at = code};
	uint8_t padded[2 * MAX_INSN];
	int immediate;
	bool simple;
	char form;

	if (end - code < (ptrdiff_t)sizeof(padded)) {
		memset(padded, 0, sizeof(padded));
		d.at = memcpy(padded, code, end - code);
		end = padded + (end - code);
		code = padded;
	}
	form = decode_opcode(&d);
	simple = is_simple(&d);
	immediate = decode_operands(&d, form);
	if (immediate < 0 || d.at + immediate > end || d.at + immediate > code + MAX_INSN)
		return false;

	*out = (struct insn){
		.len = d.at + immediate - code,
		.movable = simple && !d.may_change_rsp && !(d.rip_part && d.short_address),
		.returns = d.map == 0 && d.opcode == 0xc3,
		.branches = form == 'j' || form == 'J',
		.condition = jump_condition(&d),
		.rip_part = d.rip_part ? d.rip_part - code : 0,
	};
	if (form == 'j')
		out->distance = *d.at < 0x80 ? *d.at : *d.at - 0x100;
	else if (form == 'J' || d.rip_part)
		memcpy(&out->distance, d.rip_part ? d.rip_part : d.at, sizeof(out->distance));
	return true;
}

static __m128i bytes_equal(const uint8_t *at, char value)
{
	return _mm_cmpeq_epi8(_mm_loadu_si128((const __m128i *)at), _mm_set1_epi8(value));
}

const uint8_t *x86_find_syscall_bytes(const uint8_t *from, const uint8_t *end)
{
	for (; end - from > 16; from += 16) {
		int found = _mm_movemask_epi8(
			_mm_and_si128(bytes_equal(from, 0x0f), bytes_equal(from + 1, 0x05)));

		if (found)
			return from + __builtin_ctz(found);
	}
	for (; end - from > 1; from++)
		if (from[0] == 0x0f && from[1] == 0x05)
			return from;
	return NULL;
}
