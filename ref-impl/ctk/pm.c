// SPDX-License-Identifier: MIT OR GPL-2.0-only
/* Copies of any alignment: whole lines are streamed, the ragged ends are stored and flushed. */
#include "pm.h"

/* The bytes before the first line boundary. */
static size_t pm_head(const void *dst, size_t len)
{
	return min64(len, -(uintptr_t)dst % PM_LINE);
}

__attribute__((__noinline__)) static void pm_copy_ragged(void *dst, const void *src, size_t len)
{
	size_t head = pm_head(dst, len);
	size_t tail = (len - head) % PM_LINE;
	size_t body = len - head - tail;
	const uint8_t *from = src;
	uint8_t *to = dst;

	if (head) {
		pm_put(to, from, head);
		pm_flush(to, head);
	}
	if (body)
		pm_stream_copy(to + head, from + head, body);
	if (tail) {
		pm_put(to + head + body, from + head + body, tail);
		pm_flush(to + head + body, tail);
	}
}

void pm_copy(void *dst, const void *src, size_t len)
{
	if (((uintptr_t)dst | len) % PM_LINE)
		pm_copy_ragged(dst, src, len);
	else if (len)
		pm_stream_copy(dst, src, len);
}

void pm_zero(void *dst, size_t len)
{
	static const uint8_t zeros[PM_LINE];
	size_t head = pm_head(dst, len);
	size_t tail = (len - head) % PM_LINE;
	size_t body = len - head - tail;
	uint8_t *to = dst;

	pm_copy(to, zeros, head);
	if (body)
		pm_stream_zero(to + head, body);
	pm_copy(to + head + body, zeros, tail);
}
