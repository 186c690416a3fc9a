/* SPDX-License-Identifier: MIT */
/*
 * ctfs-fxmark: the patterns of FxMark (Min et al., ATC '16), on any directory.
 *
 * Every target does the same number of calls, split evenly among the threads. Files are named by
 * number, and each thread has a range of its own. A call that fails ends the process.
 */
#pragma once

#include <pthread.h>

#include "driver.h"

struct worker {
	const struct pattern *pattern;
	pthread_t thread;
	uint64_t index;
	uint64_t first, end; /* its files, or its blocks */
	uint64_t total;      /* of all threads */
	uint64_t seed;
	uint64_t calls; /* that were timed */
	uint64_t started_ns, ended_ns;
	char own[PATH_MAX];
	char shared[PATH_MAX];
};

/* Each runs once for each worker. Only @run is concurrent, and timed; it returns its calls. */
struct pattern {
	const char *name;
	bool shared; /* the files lie in the shared directory */
	void (*prepare)(const struct worker *worker);
	uint64_t (*run)(const struct worker *worker);
	void (*verify)(const struct worker *worker);
};

static inline const char *worker_home(const struct worker *worker)
{
	return worker->pattern->shared ? worker->shared : worker->own;
}

const struct pattern *name_pattern_find(const char *name);
const struct pattern *data_pattern_find(const char *name);
