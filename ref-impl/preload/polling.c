// SPDX-License-Identifier: MIT
/* poll and select. A file is always ready, and the kernel is asked about the other descriptors. */
#include <poll.h>
#include <string.h>

#include "calls.h"

#define FILE_EVENTS (POLLIN | POLLOUT | POLLRDNORM | POLLWRNORM)
#define SET_COUNT 3 /* reading, writing and exceptions */
#define WORD_BITS 64

/* Also a timeval. Linux does not write back a time-out that was zero. */
static const struct timespec no_time;

static long poll_others(struct request *request, struct pollfd *given, struct pollfd *others,
			size_t count)
{
	long ready = 0, result;

	for (size_t i = 0; i < count; i++) {
		others[i] = given[i];
		if (handle_of(given[i].fd) >= 0) {
			others[i].fd = -1;
			ready += (given[i].events & FILE_EVENTS) != 0;
		}
	}
	request->arg[0] = (long)others;
	if (ready)
		request->arg[2] = request->number == SYS_ppoll ? (long)&no_time : 0;
	result = call_blocking(request->number, request->arg);
	if (result < 0)
		return ready && result == -EINTR ? RESULT_RETRY : result;

	for (size_t i = 0; i < count; i++)
		given[i].revents =
			(short)(others[i].fd == given[i].fd ? others[i].revents
							    : given[i].events & FILE_EVENTS);
	return result + ready;
}

long do_poll(struct request *request)
{
	struct pollfd *given = (struct pollfd *)request->arg[0], *others;
	size_t count = (unsigned int)request->arg[1], at = 0;
	long result;

	if (count > FD_LIMIT || user_writable(given, count * sizeof(*given)))
		return RESULT_PASS;
	while (at < count && handle_of(given[at].fd) < 0)
		at++;
	if (at == count)
		return RESULT_PASS;

	others = memory_alloc(count * sizeof(*others));
	result = others ? poll_others(request, given, others, count) : -ENOMEM;
	memory_free(others);
	return result;
}

/* Those of a word of a set that are on ctFS. */
static uint64_t select_files(const uint64_t *set, size_t word, int count)
{
	uint64_t files = 0;

	for (uint64_t bits = set ? set[word] : 0; bits; bits &= bits - 1) {
		int fd = (int)word * WORD_BITS + __builtin_ctzll(bits);

		if (fd < count && handle_of(fd) >= 0)
			files |= bits & -bits;
	}
	return files;
}

static long select_others(struct request *request, uint64_t *given[SET_COUNT], uint64_t *others,
			  size_t words)
{
	int count = (int)request->arg[0];
	long ready = 0, result;

	for (int set = 0; set < SET_COUNT; set++) {
		for (size_t word = 0; given[set] && word < words; word++) {
			uint64_t files = select_files(given[set], word, count);

			others[set * words + word] = given[set][word] & ~files;
			ready += set < 2 ? __builtin_popcountll(files) : 0;
		}
		request->arg[1 + set] = (long)&others[set * words];
	}
	if (ready)
		request->arg[4] = (long)&no_time;
	result = call_blocking(request->number, request->arg);
	if (result < 0)
		return ready && result == -EINTR ? RESULT_RETRY : result;

	for (int set = 0; set < SET_COUNT; set++)
		for (size_t word = 0; given[set] && word < words; word++)
			given[set][word] = others[set * words + word] |
					   (set < 2 ? select_files(given[set], word, count) : 0);
	return result + ready;
}

long do_select(struct request *request)
{
	int count = (int)request->arg[0];
	size_t words = ((size_t)count + WORD_BITS - 1) / WORD_BITS;
	uint64_t *given[SET_COUNT], *others, files = 0;
	long result;

	if (count <= 0 || count > FD_LIMIT)
		return RESULT_PASS;
	for (int set = 0; set < SET_COUNT; set++) {
		given[set] = (uint64_t *)request->arg[1 + set];
		if (given[set] && user_writable(given[set], words * sizeof(uint64_t)))
			return RESULT_PASS;
		for (size_t word = 0; word < words; word++)
			files |= select_files(given[set], word, count);
	}
	if (!files)
		return RESULT_PASS;

	others = memory_alloc(SET_COUNT * words * sizeof(*others));
	result = others ? select_others(request, given, others, words) : -ENOMEM;
	memory_free(others);
	return result;
}
