/* SPDX-License-Identifier: MIT */
/* A sentence that is put together in a buffer. What does not fit is left out. */
#pragma once

#include <inttypes.h>
#include <stddef.h>

struct words {
	char *at;
	size_t room; /* at least 1, for the NUL */
};

static inline struct words words_in(char *buffer, size_t size)
{
	buffer[0] = '\0';
	return (struct words){buffer, size};
}

__attribute__((format(printf, 2, 3))) void words_add(struct words *words, const char *format, ...);

/* A name from the image, with escapes for what a terminal would obey. */
void words_add_name(struct words *words, const char *name, size_t len);
/* The same, without the middle of a long one. */
void words_add_brief_name(struct words *words, const char *name, size_t len);
