/* SPDX-License-Identifier: MIT */
/*
 * ctfs-micro: the six microbenchmarks of the ctFS paper's Table 1.
 *
 * One process takes one sample: one workload on one new file of one target. A workload sees a
 * target only through struct target_ops, so every target gets the same calls with the same bytes.
 */
#ifndef MICRO_H
#define MICRO_H

#include <limits.h>
#include <signal.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#define BLOCK 4096ULL
#define HUGE_PAGE (512 * BLOCK)

/* Also the exit codes. */
enum status {
	STATUS_OK,
	STATUS_FAILED, /* a call failed, or the data is wrong */
	STATUS_USAGE,
	STATUS_UNAVAILABLE, /* the target could not be set up, or a signal stopped the run */
};

struct config {
	const struct target_ops *target;
	const struct workload *workload;
	const char *dir;     /* holds the file, the image or the floor's mapping */
	uint64_t size;       /* of the file; a whole number of calls */
	uint64_t call_size;  /* a whole number of blocks */
	uint64_t image_size; /* ctFS only */
	uint64_t seed;
	bool require_dax;
	bool sync_each; /* POSIX only: O_DSYNC, instead of one fsync after the last write */
};

/* One open, empty file. Each target embeds this at the start of its own state. */
struct target {
	bool dax;             /* as the kernel reports it, not as it was asked for */
	uint64_t prefault_ns; /* 0 for a target that maps nothing */
};

/* But for open and close, these return what the system call would, or minus its errno. */
struct target_ops {
	const char *name;
	/* Says why and returns NULL if it cannot. */
	struct target *(*open)(const struct config *config);
	ssize_t (*pread)(struct target *target, void *buf, size_t len, off_t offset);
	ssize_t (*pwrite)(struct target *target, const void *buf, size_t len, off_t offset);
	/* NULL where every write is durable when it returns. */
	int (*fsync)(struct target *target);
	/* NULL where there is no file to have a size. */
	off_t (*size)(struct target *target);
	enum status (*close)(struct target *target);
};

extern const struct target_ops ctfs_sync_ops, ctfs_strict_ops, floor_ops, posix_ops;

struct workload {
	const char *name;
	bool populated; /* the file is written in full before the clock starts */
	bool writes;
	bool random;
};

struct sample {
	uint64_t calls;
	uint64_t ns;
	uint64_t cpu_ns;      /* the part of ns in which this process had a processor */
	uint64_t page_faults; /* while the clock ran */
	uint64_t plan;        /* a hash of the offsets, in order */
};

/* workload.c */
const struct workload *workload_find(const char *name);
enum status workload_run(const struct config *config, struct target *target, struct sample *out);

/*
 * pattern.c. A block is an 8-byte stamp, which names the write and the place that it is for, and
 * one of two bodies. Version 0 is what populates a file; version n is the nth timed call.
 */
uint64_t pattern_mix(uint64_t value);
uint64_t pattern_stamp(uint64_t seed, uint64_t block, uint64_t version);
void pattern_body(void *block, uint64_t seed, unsigned int which);

/* scratch.c */
/* Opens a new file in @dir and puts its name in @path, or returns -1. The caller removes it. */
int scratch_file(char path[PATH_MAX], const char *dir, int flags);
/* Prefaulted private memory, or NULL. */
void *scratch_memory(size_t size);

/* main.c */
extern volatile sig_atomic_t stop_requested;
uint64_t now_ns(void);
uint64_t cpu_ns(void);
uint64_t page_faults(void);
void complain(const char *format, ...) __attribute__((format(printf, 1, 2)));

#endif
