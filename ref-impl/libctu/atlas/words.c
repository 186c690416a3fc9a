// SPDX-License-Identifier: MIT
#include <stdarg.h>
#include <stdio.h>

#include "ctk/types.h"
#include "words.h"

/* The bytes that stay at each end of a long name. */
#define BRIEF_END 16U

void words_add(struct words *words, const char *format, ...)
{
	va_list args;
	int len;

	va_start(args, format);
	len = vsnprintf(words->at, words->room, format, args);
	va_end(args);
	len = min64(len < 0 ? 0 : len, words->room - 1);
	words->at += len;
	words->room -= len;
}

static bool continues_character(char byte)
{
	return (byte & 0xc0) == 0x80;
}

void words_add_name(struct words *words, const char *name, size_t len)
{
	const uint8_t *bytes = (const uint8_t *)name;

	for (size_t i = 0; i < len; i++) {
		if (bytes[i] == 0xc2 && i + 1 < len && (bytes[i + 1] & 0xe0) == 0x80)
			words_add(words, "\\u%04x",
				  bytes[++i]); /* UTF-8's second set of controls */
		else if (bytes[i] < ' ' || bytes[i] == 0x7f)
			words_add(words, "\\x%02x", bytes[i]);
		else
			words_add(words, "%c", bytes[i]);
	}
}

void words_add_brief_name(struct words *words, const char *name, size_t len)
{
	size_t head = BRIEF_END - 1; /* The slash before it counts too. */
	size_t tail = len - BRIEF_END;

	if (len < 2 * BRIEF_END + 8) {
		words_add_name(words, name, len);
		return;
	}
	while (head && continues_character(name[head]))
		head--;
	while (tail < len && continues_character(name[tail]))
		tail++;
	words_add_name(words, name, head);
	words_add(words, "...");
	words_add_name(words, name + tail, len - tail);
}
