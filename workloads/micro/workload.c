// SPDX-License-Identifier: MIT
/* The six workloads: plan the offsets, populate the file, time the calls, read everything back. */
#include <inttypes.h>
#include <string.h>
#include <sys/mman.h>

#include "micro.h"

/* append and swe differ only in the size of a call, which the caller chooses. */
static const struct workload workloads[] = {
	{.name = "append", .writes = true},
	{.name = "swe", .writes = true},
	{.name = "rr", .populated = true, .random = true},
	{.name = "rw", .populated = true, .random = true, .writes = true},
	{.name = "sr", .populated = true},
	{.name = "sw", .populated = true, .writes = true},
};

struct run {
	const struct config *config;
	struct target *target;
	struct sample *sample;
	uint64_t slots;       /* the file is this many calls long, and gets this many calls */
	uint64_t slot_blocks; /* blocks in a call */
	uint32_t *order;      /* the slot of each call */
	uint32_t *versions;   /* what each slot holds at the end */
	uint8_t *bodies;      /* which of the two each version has */
	uint8_t *buffer;      /* of one call, and one block more */
	uint8_t *bulk;        /* of one huge page, to populate and read back */
	uint8_t body[2][BLOCK];
};

const struct workload *workload_find(const char *name)
{
	return find_row(workloads, name);
}

static void run_plan(struct run *run)
{
	const struct workload *workload = run->config->workload;
	uint64_t stream = pattern_mix(run->config->seed);

	for (uint32_t call = 0; call < run->slots; call++) {
		uint32_t slot = workload->random ? pattern_mix(stream + call) % run->slots : call;

		run->order[call] = slot;
		if (workload->writes) {
			/* A write changes every word of its blocks, so a part of one shows. */
			run->bodies[call + 1] = !run->bodies[run->versions[slot]];
			run->versions[slot] = call + 1;
		}
		run->sample->plan = pattern_mix(run->sample->plan ^ slot);
	}
	pattern_body(run->body[0], run->config->seed, 0);
	pattern_body(run->body[1], run->config->seed, 1);
}

static void run_fill(const struct run *run, uint8_t *buf, uint64_t first, uint64_t blocks,
		     uint64_t version)
{
	for (uint64_t i = 0; i < blocks; i++) {
		uint64_t stamp = pattern_stamp(run->config->seed, first + i, version);

		memcpy(buf + i * BLOCK, run->body[run->bodies[version]], BLOCK);
		memcpy(buf + i * BLOCK, &stamp, sizeof(stamp));
	}
}

/* Compares blocks that were read with what the file must hold at the end. */
static enum status run_compare(const struct run *run, const uint8_t *buf, uint64_t first,
			       uint64_t blocks)
{
	uint8_t expected[BLOCK];

	for (uint64_t block = first; block < first + blocks; block++, buf += BLOCK) {
		size_t at = 0;

		run_fill(run, expected, block, 1, run->versions[block / run->slot_blocks]);
		if (!memcmp(buf, expected, BLOCK))
			continue;
		while (buf[at] == expected[at])
			at++;
		complain("wrong data: byte %" PRIu64 " of the file reads as 0x%02x, not 0x%02x",
			 (uint64_t)(block * BLOCK + at), buf[at], expected[at]);
		return STATUS_FAILED;
	}
	return STATUS_OK;
}

/* A call that moved less than it was asked to is a failure too: it would skew the time a call. */
__attribute__((cold, noinline)) static enum status call_failed(bool writes, ssize_t done,
							       uint64_t len, uint64_t offset)
{
	const char *name = writes ? "write" : "read";

	if (stop_requested)
		return STATUS_UNAVAILABLE;
	if (done < 0)
		complain("%s of %" PRIu64 " bytes at %" PRIu64 ": %s", name, len, offset,
			 strerror((int)-done));
	else
		complain("%s of %" PRIu64 " bytes at %" PRIu64 " moved %zd", name, len, offset,
			 done);
	return STATUS_FAILED;
}

/* Inline, so that the timed loops add as little as they can to a call. */
__attribute__((always_inline)) static inline enum status
run_call(const struct run *run, bool writes, uint8_t *buf, uint64_t len, uint64_t offset)
{
	const struct target_ops *ops = run->config->target;
	ssize_t done = writes ? ops->pwrite(run->target, buf, len, (off_t)offset)
			      : ops->pread(run->target, buf, len, (off_t)offset);

	if (done == (ssize_t)len && !stop_requested)
		return STATUS_OK;
	return call_failed(writes, done, len, offset);
}

static enum status run_fsync(const struct run *run)
{
	int err = run->config->target->fsync ? run->config->target->fsync(run->target) : 0;

	if (!err)
		return STATUS_OK;
	complain("fsync: %s", strerror(-err));
	return STATUS_FAILED;
}

/* Writes version 0 over the whole file, or reads the whole file and compares it. */
static enum status run_sweep(const struct run *run, bool writes)
{
	uint64_t size = run->config->size;
	enum status status = STATUS_OK;

	for (uint64_t offset = 0; offset < size && !status; offset += HUGE_PAGE) {
		uint64_t len = size - offset < HUGE_PAGE ? size - offset : HUGE_PAGE;

		if (writes)
			run_fill(run, run->bulk, offset / BLOCK, len / BLOCK, 0);
		status = run_call(run, writes, run->bulk, len, offset);
		if (!status && !writes)
			status = run_compare(run, run->bulk, offset / BLOCK, len / BLOCK);
	}
	return status;
}

/* Calls of one block are too short to time singly. Both bodies lie ready, and lack only a stamp. */
static enum status time_block_writes(const struct run *run)
{
	enum status status = STATUS_OK;

	memcpy(run->buffer, run->body, sizeof(run->body));
	clock_start(run->sample);
	for (uint64_t call = 0; call < run->slots && !status; call++) {
		uint64_t block = run->order[call];
		uint64_t stamp = pattern_stamp(run->config->seed, block, call + 1);
		uint8_t *buf = run->buffer + run->bodies[call + 1] * BLOCK;

		memcpy(buf, &stamp, sizeof(stamp));
		status = run_call(run, true, buf, BLOCK, block * BLOCK);
	}
	clock_stop(run->sample);
	return status;
}

/*
 * The timed reads keep a hash of the stamps that they saw. Afterwards the same reads are made
 * again, and every byte is compared.
 */
static enum status time_block_reads(const struct run *run)
{
	enum status status = STATUS_OK;
	uint64_t seen = 0, expected = 0, stamp;

	clock_start(run->sample);
	for (uint64_t call = 0; call < run->slots && !status; call++) {
		status = run_call(run, false, run->buffer, BLOCK, run->order[call] * BLOCK);
		memcpy(&stamp, run->buffer, sizeof(stamp));
		seen = seen * 33 + stamp;
	}
	clock_stop(run->sample);

	for (uint64_t call = 0; call < run->slots && !status; call++) {
		uint64_t block = run->order[call];

		expected = expected * 33 + pattern_stamp(run->config->seed, block, 0);
		status = run_call(run, false, run->buffer, BLOCK, block * BLOCK);
		if (!status)
			status = run_compare(run, run->buffer, block, 1);
	}
	if (status || seen == expected)
		return status;
	complain("wrong data: a timed read did not return the block that it asked for");
	return STATUS_FAILED;
}

/* The clock runs only inside each call, so the buffer can be filled or compared in between. */
static enum status time_bulk_calls(const struct run *run)
{
	bool writes = run->config->workload->writes;
	enum status status = STATUS_OK;

	for (uint64_t call = 0; call < run->slots && !status; call++) {
		uint64_t first = run->order[call] * run->slot_blocks;

		if (writes)
			run_fill(run, run->buffer, first, run->slot_blocks, call + 1);
		clock_start(run->sample);
		status = run_call(run, writes, run->buffer, run->config->call_size, first * BLOCK);
		clock_stop(run->sample);
		if (!status && !writes)
			status = run_compare(run, run->buffer, first, run->slot_blocks);
	}
	return status;
}

static enum status run_timed(const struct run *run)
{
	bool writes = run->config->workload->writes;
	enum status status;

	if (run->slot_blocks > 1)
		status = time_bulk_calls(run);
	else
		status = writes ? time_block_writes(run) : time_block_reads(run);
	if (status || !writes || !run->config->target->fsync)
		return status;

	/* Every target's data is durable when its clock stops. */
	clock_start(run->sample);
	status = run_fsync(run);
	clock_stop(run->sample);
	return status;
}

static enum status run_verify(const struct run *run)
{
	const struct config *config = run->config;
	off_t size = config->target->size ? config->target->size(run->target) : (off_t)config->size;

	if (size == (off_t)config->size)
		return run_sweep(run, false);
	if (size < 0)
		complain("stat: %s", strerror((int)-size));
	else
		complain("wrong size: the file has %jd bytes, not %" PRIu64, (intmax_t)size,
			 config->size);
	return STATUS_FAILED;
}

static enum status run_phases(struct run *run)
{
	enum status status = STATUS_OK;

	run_plan(run);
	if (run->config->workload->populated && run->config->phase != PHASE_FILLED)
		status = run_sweep(run, true);
	if (!status)
		status = run_fsync(run); /* Set-up must not be paid for by the timed fsync. */
	if (status || run->config->phase == PHASE_FILL)
		return status;
	status = run_timed(run);
	return status ? status : run_verify(run);
}

enum status workload_run(const struct config *config, struct target *target, struct sample *out)
{
	struct run run = {
		.config = config,
		.target = target,
		.sample = out,
		.slots = config->size / config->call_size,
		.slot_blocks = config->call_size / BLOCK,
	};
	size_t size = config->call_size + BLOCK + HUGE_PAGE +
		      (run.slots + 1) * (2 * sizeof(uint32_t) + sizeof(uint8_t));
	uint8_t *memory = scratch_memory(size);
	enum status status;

	if (!memory)
		return STATUS_UNAVAILABLE;
	run.buffer = memory;
	run.bulk = run.buffer + config->call_size + BLOCK;
	run.order = (uint32_t *)(run.bulk + HUGE_PAGE);
	run.versions = run.order + run.slots;
	run.bodies = (uint8_t *)(run.versions + run.slots);
	*out = (struct sample){.calls = run.slots};
	status = run_phases(&run);
	munmap(memory, size);
	return status;
}
