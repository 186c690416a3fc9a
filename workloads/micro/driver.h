/* SPDX-License-Identifier: MIT */
/* What the benchmark drivers share. Each takes one sample, and prints it as one line of JSON. */
#ifndef DRIVER_H
#define DRIVER_H

#include <limits.h>
#include <signal.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define BLOCK 4096ULL
#define HUGE_PAGE (512 * BLOCK)

/* Also the exit codes. */
enum status {
	STATUS_OK,
	STATUS_FAILED, /* a call failed, or the data is wrong */
	STATUS_USAGE,
	STATUS_UNAVAILABLE, /* the target could not be set up, or a signal stopped the run */
};

struct sample {
	uint64_t calls;
	uint64_t ns;
	uint64_t cpu_ns;      /* the part of ns in which this process had a processor */
	uint64_t page_faults; /* while the clock ran */
	uint64_t plan;        /* a hash of the offsets, in order */
};

/* process.c */
extern volatile sig_atomic_t stop_requested;
void catch_signals(void);
uint64_t now_ns(void);
uint64_t page_faults(void);
void clock_start(struct sample *sample);
void clock_stop(struct sample *sample);
/* Leaves the JSON object open, for the fields of one driver. */
void print_sample(const struct sample *sample, bool dax);
bool parse_number(const char *text, uint64_t *out);
/* Closes that object with measures, given as pairs of a name and a uint64_t, and then NULL. */
enum status print_measures(const char *name, ...);
void complain(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Says that @what failed on @path, with errno, and exits with STATUS_FAILED. */
_Noreturn void fail(const char *what, const char *path);
/* Formats a path, or exits if it is too long. Returns @path. */
char *make_path(char path[PATH_MAX], const char *format, ...) __attribute__((format(printf, 2, 3)));

/* pattern.c */
uint64_t pattern_mix(uint64_t value);

/* scratch.c. These say why when they fail. */

struct mapping {
	uint8_t *data;
	bool dax;
	uint8_t *window; /* address space, with room to align the data */
	size_t window_size;
};

/* Opens a new file in @dir and puts its name in @path, or returns -1. The caller removes it. */
int scratch_file(char path[PATH_MAX], const char *dir, int flags);
/* Whether @path is a block device. Nothing else is erased as one. */
bool is_device(const char *path);
/* Prefaulted private memory, or NULL. */
void *scratch_memory(size_t size);
/* Maps a new file in @dir that has no name. With @small_pages it cannot get huge pages. */
bool scratch_map(struct mapping *out, const char *dir, size_t size, bool small_pages);
void scratch_unmap(struct mapping *mapping);

#endif
