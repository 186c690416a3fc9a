// SPDX-License-Identifier: MIT
/*
 * The part of libc that recorded code may call. Each function reports the bytes that its result
 * depends on and no more, as every byte reported can be a branch of the search.
 */
#include "hooks.h"

void *memmove(void *to, const void *from, size_t length)
{
	hook_range_load(from, length);
	hook_store(to, length, CRASHGEN_STORE);
	return tap.move(to, from, length);
}

void *memcpy(void *to, const void *from, size_t length) __attribute__((alias("memmove")));

void *memset(void *to, int byte, size_t length)
{
	hook_store(to, length, CRASHGEN_STORE);
	return tap.fill(to, byte, length);
}

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): clang's, from 16 on */
void *__tsan_memcpy(void *to, const void *from, size_t length) __attribute__((alias("memmove")));
void *__tsan_memmove(void *to, const void *from, size_t length) __attribute__((alias("memmove")));
void *__tsan_memset(void *to, int byte, size_t length) __attribute__((alias("memset")));
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

/* A search reports its loads once it knows how far it went. One that faults reports none. */

int memcmp(const void *a, const void *b, size_t length)
{
	int order = tap.compare(a, b, length);
	size_t same = 0;

	if (order) {
		while (((const uint8_t *)a)[same] == ((const uint8_t *)b)[same])
			same++;
		length = same + 1;
	}
	hook_range_load(a, length);
	hook_range_load(b, length);
	return order;
}

void *memchr(const void *in, int byte, size_t length)
{
	const char *found = tap.find(in, byte, length);

	hook_range_load(in, found ? (size_t)(found - (const char *)in) + 1 : length);
	return (void *)found;
}

size_t strnlen(const char *text, size_t most)
{
	size_t length = tap.measure(text, most);

	hook_range_load(text, length < most ? length + 1 : most);
	return length;
}

size_t strlen(const char *text)
{
	return strnlen(text, PTRDIFF_MAX);
}

int strncmp(const char *a, const char *b, size_t most)
{
	size_t same = 0;

	while (same < most && a[same] && a[same] == b[same])
		same++;
	hook_range_load(a, same < most ? same + 1 : most);
	hook_range_load(b, same < most ? same + 1 : most);
	return same < most ? (uint8_t)a[same] - (uint8_t)b[same] : 0;
}

int strcmp(const char *a, const char *b)
{
	return strncmp(a, b, PTRDIFF_MAX);
}

static int is_one_of(char c, const char *set)
{
	while (*set && *set != c)
		set++;
	return *set != '\0';
}

/* Takes the arguments of the conversion that starts after a '%', and returns its last letter. */
static const char *note_conversion(const char *at, va_list *arguments)
{
	size_t precision = PTRDIFF_MAX;

	for (; is_one_of(*at, "-+ #'0123456789*"); at++)
		if (*at == '*')
			(void)va_arg(*arguments, int);
	if (at[0] == '.' && at[1] == '*') {
		int given = va_arg(*arguments, int);

		precision = given < 0 ? precision : (size_t)given;
		at += 2;
	} else if (at[0] == '.') {
		for (precision = 0, at++; is_one_of(*at, "0123456789"); at++)
			precision = precision * 10 + (size_t)(*at - '0');
	}
	while (is_one_of(*at, "hljzt"))
		at++;

	if (is_one_of(*at, "aAeEfFgG")) {
		(void)va_arg(*arguments, double);
	} else if (is_one_of(*at, "diouxXcps")) {
		/* On x86-64 each of these takes one slot, whatever its width. */
		const char *argument = va_arg(*arguments, const char *);

		if (*at == 's' && argument)
			strnlen(argument, precision);
	}
	return at;
}

int vsnprintf(char *to, size_t size, const char *format, va_list arguments)
{
	va_list copy;
	int length;

	va_copy(copy, arguments);
	for (const char *at = format; *at; at += *at != '\0')
		if (*at == '%')
			at = note_conversion(at + 1, &copy);
	va_end(copy);

	va_copy(copy, arguments);
	length = (uintptr_t)to - tap.watched < tap.watched_size ? tap.format(NULL, 0, format, copy)
								: -1;
	va_end(copy);
	if (length >= 0)
		hook_store(to, (size_t)length < size ? (size_t)length + 1 : size, CRASHGEN_STORE);
	return tap.format(to, size, format, arguments);
}

int snprintf(char *to, size_t size, const char *format, ...)
{
	va_list arguments;
	int length;

	va_start(arguments, format);
	length = vsnprintf(to, size, format, arguments);
	va_end(arguments);
	return length;
}
