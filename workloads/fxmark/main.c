// SPDX-License-Identifier: MIT
/* The command line and the threads of ctfs-fxmark. It prints one sample as one line of JSON. */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#include "fxmark.h"

#define MAX_THREADS 1024
#define MAX_FILES 100000000

static const char usage[] =
	"usage: ctfs-fxmark PATTERN THREADS FILES DIR [SEED]\n"
	"PATTERN: mwcl mwcm mwul mwum mwrl mwrm mrpl mrpm mrph mrdl mrdm dwtl stat\n"
	"         drbl drbm drbh dwol dwom dwsl dwal, for which FILES are blocks of 4 KiB\n"
	"It leaves its files in DIR/fxmark, which must not exist.";

static pthread_barrier_t start;

static void *work(void *argument)
{
	struct worker *worker = argument;

	pthread_barrier_wait(&start);
	worker->started_ns = now_ns();
	worker->calls = worker->pattern->run(worker);
	worker->ended_ns = now_ns();
	return NULL;
}

static void make_directory(const char *path)
{
	if (mkdir(path, 0700))
		fail("mkdir", path);
}

/* From the first thread's start to the last one's end. */
static struct sample run_threads(struct worker *workers, uint64_t threads)
{
	struct sample sample = {.page_faults = -page_faults()};
	uint64_t first = UINT64_MAX, last = 0;

	prctl(CLOCK_MARK, 1UL, 0UL, 0UL, 0UL);
	pthread_barrier_init(&start, NULL, threads);
	for (uint64_t i = 0; i < threads; i++) {
		errno = pthread_create(&workers[i].thread, NULL, work, &workers[i]);
		if (errno)
			fail("cannot start a thread for", workers[i].own);
	}
	for (uint64_t i = 0; i < threads; i++) {
		pthread_join(workers[i].thread, NULL);
		sample.calls += workers[i].calls;
		first = workers[i].started_ns < first ? workers[i].started_ns : first;
		last = workers[i].ended_ns > last ? workers[i].ended_ns : last;
	}
	prctl(CLOCK_MARK, 0UL, 0UL, 0UL, 0UL);
	sample.ns = last - first;
	sample.page_faults += page_faults();
	return sample;
}

static const struct pattern *pattern_find(const char *name)
{
	const struct pattern *pattern = name_pattern_find(name);

	return pattern ? pattern : data_pattern_find(name);
}

int main(int argc, char **argv)
{
	const struct pattern *pattern = argc == 5 || argc == 6 ? pattern_find(argv[1]) : NULL;
	uint64_t threads, files, each, seed = 0;
	struct worker *workers;
	struct sample sample;
	char top[PATH_MAX];

	if (!pattern || !parse_number(argv[2], &threads) || !parse_number(argv[3], &files) ||
	    (argc == 6 && !parse_number(argv[5], &seed)) || !threads || threads > MAX_THREADS ||
	    files < threads || files > MAX_FILES)
		quit(STATUS_USAGE, "%s", usage);
	workers = scratch_memory(threads * sizeof(*workers));
	if (!workers)
		return STATUS_UNAVAILABLE;

	each = files / threads;
	make_directory(make_path(top, "%s/fxmark", argv[4]));
	for (uint64_t i = 0; i < threads; i++) {
		struct worker *worker = &workers[i];

		*worker = (struct worker){
			.pattern = pattern,
			.index = i,
			.first = i * each,
			.end = (i + 1) * each,
			.total = threads * each,
			.seed = pattern_mix(seed) + (i << 40),
		};
		make_path(worker->shared, "%s/shared", top);
		if (!i)
			make_directory(worker->shared);
		make_directory(make_path(worker->own, "%s/%" PRIu64, top, i));
		if (pattern->prepare)
			pattern->prepare(worker);
	}
	sample = run_threads(workers, threads);
	for (uint64_t i = 0; i < threads; i++)
		pattern->verify(&workers[i]);
	print_sample(&sample, false);
	return print_measures(NULL);
}
