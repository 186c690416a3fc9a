/* SPDX-License-Identifier: MIT */
/*
 * ctfs-micro: the six microbenchmarks of the ctFS paper's Table 1.
 *
 * One process takes one sample: one workload on one new file of one target. A workload sees a
 * target only through struct target_ops, so every target gets the same calls with the same bytes.
 */
#pragma once

#include <sys/types.h>

#include "driver.h"

/* A file can be populated by one process, and measured by a second that starts differently. */
enum phase {
	PHASE_ALL,
	PHASE_FILL,
	PHASE_FILLED,
};

struct config {
	const struct target_ops *target;
	const struct workload *workload;
	const char *dir;     /* holds the file, the image or the floor's mapping */
	const char *device;  /* or else: a PM device, which is erased */
	uint64_t size;       /* of the file; a whole number of calls */
	uint64_t call_size;  /* a whole number of blocks */
	uint64_t image_size; /* ctFS only */
	uint64_t seed;
	enum phase phase; /* POSIX only */
	bool strict;      /* ctFS only */
	/* These are flags, of the type that getopt_long() sets. */
	int require_dax;
	int embedded;    /* ctFS on a device only: not the module */
	int keys;        /* ctFS only: protection keys */
	int small_pages; /* ctFS and the floor only */
	int sync_each;   /* POSIX only: O_DSYNC, instead of one fsync after the last write */
};

/* One open, empty file. */
struct target {
	bool dax;             /* as the kernel reports it, not as it was asked for */
	uint64_t prefault_ns; /* 0 for a target that maps nothing */
	uint8_t *data;        /* the floor only */
	struct ctu_fs *fs;    /* ctFS only */
	int fd;               /* ctFS and POSIX only */
	char path[PATH_MAX];  /* POSIX only; empty if it is not to be removed */
};

/* But for open and close, these return what the system call would, or minus its errno. */
struct target_ops {
	/* Fills in a zeroed @target, or quits with STATUS_UNAVAILABLE and leaves nothing behind. */
	void (*open)(struct target *target, const struct config *config);
	ssize_t (*pread)(struct target *target, void *buf, size_t len, off_t offset);
	ssize_t (*pwrite)(struct target *target, const void *buf, size_t len, off_t offset);
	/* NULL where every write is durable when it returns. */
	int (*fsync)(struct target *target);
	/* NULL where there is no file to have a size. */
	off_t (*size)(struct target *target);
	/* NULL where the end of the process is enough. */
	enum status (*close)(struct target *target);
};

extern const struct target_ops ctfs_ops, floor_ops, posix_ops;

struct workload {
	const char *name;
	bool populated; /* the file is written in full before the clock starts */
	bool writes;
	bool random;
};

/* workload.c */
const struct workload *workload_find(const char *name);
enum status workload_run(const struct config *config, struct target *target, struct sample *out);

/*
 * pattern.c. A block is an 8-byte stamp, which names the write and the place that it is for, and
 * one of two bodies. Version 0 is what populates a file; version n is the nth timed call.
 */
uint64_t pattern_stamp(uint64_t seed, uint64_t block, uint64_t version);
void pattern_body(void *block, uint64_t seed, unsigned int which);
