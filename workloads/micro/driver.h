/* SPDX-License-Identifier: MIT */
/* What the benchmark drivers share. Each takes one sample, and prints it as one line of JSON. */
#pragma once

#include <limits.h>
#include <signal.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <unistd.h>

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
/* Ends this process by a signal, as a child of it has ended. */
int end_by(int number);
/* An option that prctl() does not have. Such a call tells ctfs-passed whether the clock runs. */
#define CLOCK_MARK 0x63746673
void clock_start(struct sample *sample);
void clock_stop(struct sample *sample);
/* Leaves the JSON object open, for the fields of one driver. */
void print_sample(const struct sample *sample, bool dax);
bool parse_number(const char *text, uint64_t *out);
/* Closes that object with measures, given as pairs of a name and a uint64_t, and then NULL. */
enum status print_measures(const char *name, ...);
void complain(const char *format, ...) __attribute__((format(printf, 1, 2)));
/* Complains, and exits with @status. Other threads may be running, so nothing is torn down. */
#define quit(status, ...) (complain(__VA_ARGS__), _exit(status))

/* Says that @what failed on @path, with errno, and exits with STATUS_FAILED. */
_Noreturn void fail(const char *what, const char *path);
/* Formats a path, or exits if it is too long. Returns @path. */
char *make_path(char path[PATH_MAX], const char *format, ...) __attribute__((format(printf, 2, 3)));

/* The row of an array whose first member is the string @name, or NULL. */
#define find_row(rows, name) find_named(rows, sizeof(rows) / sizeof(*(rows)), sizeof(*(rows)), name)
const void *find_named(const void *rows, size_t count, size_t size, const char *name);

/* pattern.c */
uint64_t pattern_mix(uint64_t value);

/* scratch.c. What these acquire lasts until the process ends. */

struct mapping {
	uint8_t *data;
	bool dax;
};

/* Prefaulted private memory. It says why and returns NULL if there is none. */
void *scratch_memory(size_t size);

/* The rest quit with STATUS_UNAVAILABLE if they fail. */

/* Opens a new file in @dir and puts its name in @path. The caller removes it. */
int scratch_file(char path[PATH_MAX], const char *dir, int flags);
/* Nothing but a block device is erased as one. */
void require_device(const char *path);
bool is_device(const char *path);
/* Maps a new file in @dir that has no name. With @small_pages it cannot get huge pages. */
struct mapping scratch_map(const char *dir, size_t size, bool small_pages);
/* The start of a devdax device, which is there to be erased. */
struct mapping scratch_map_device(const char *path, size_t size);
