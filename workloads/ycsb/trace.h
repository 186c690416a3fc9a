/* SPDX-License-Identifier: MIT */
/* YCSB's operations, and a model of what the database must answer to them. */
#pragma once

#include "driver.h"

#define KEY_SIZE 32
#define RECORD_SIZE 1000 /* YCSB's ten fields of 100 bytes */

struct record {
	char key[KEY_SIZE];
	uint32_t version; /* how often it has been written, in the model */
};

struct operation {
	char kind; /* Insert, Update, Read, Modify (read, then update) or Scan */
	char key[KEY_SIZE];
	uint32_t length; /* of a scan */
	uint64_t stamp;  /* the start of the value that it writes */
};

struct trace {
	struct operation *operations;
	size_t count;
	uint64_t digest; /* of the stamps that its reads must see, in order */
};

/* Every key of the traces, in LevelDB's order, as it is once they have all run. */
struct model {
	struct record *records;
	size_t count;
	uint64_t seed;
};

/* The first quits if it fails, and the second says why. */
struct trace trace_read(const char *path);
bool model_run(struct model *model, struct trace *traces, size_t count);

uint64_t model_stamp(const struct model *model, const struct record *record);

static inline uint64_t digest_add(uint64_t digest, uint64_t stamp)
{
	return pattern_mix(digest) + stamp;
}
