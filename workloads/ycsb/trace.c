// SPDX-License-Identifier: MIT
#include "trace.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool parse_line(struct operation *out, char *line)
{
	char *rest, *kind = strtok_r(line, " \n", &rest), *key = strtok_r(NULL, " \n", &rest);
	char *last = strtok_r(NULL, " \n", &rest);
	uint64_t length = 0;

	if (!kind || !key || kind[1] || !strchr("IURMS", *kind) || strlen(key) >= KEY_SIZE)
		return false;
	if (*kind == 'S' ? !last || !parse_number(last, &length) || length > UINT32_MAX : !!last)
		return false;
	*out = (struct operation){.kind = *kind, .length = length};
	memcpy(out->key, key, strlen(key) + 1);
	return true;
}

struct trace trace_read(const char *path)
{
	FILE *file = fopen(path, "r");
	struct trace trace = {0};
	size_t lines = 0;
	char line[128];

	if (!file)
		quit(STATUS_USAGE, "%s: %s", path, strerror(errno));
	while (fgets(line, sizeof(line), file))
		lines++;
	trace.operations = scratch_memory((lines + 1) * sizeof(struct operation));
	if (trace.operations && !fseek(file, 0, SEEK_SET))
		while (trace.count < lines && fgets(line, sizeof(line), file) &&
		       parse_line(&trace.operations[trace.count], line))
			trace.count++;
	fclose(file);
	if (!lines || trace.count != lines)
		quit(STATUS_USAGE, "%s:%zu: expected an operation", path, trace.count + 1);
	return trace;
}

/* A record starts with its key, so either can be compared. */
static int by_key(const void *left, const void *right)
{
	return strcmp(left, right);
}

uint64_t model_stamp(const struct model *model, const struct record *record)
{
	return pattern_mix(model->seed ^
			   ((uint64_t)(record - model->records) << 32 | record->version));
}

static void model_apply(struct model *model, struct trace *trace, struct operation *operation)
{
	const struct record *end = model->records + model->count;
	struct record *record =
		bsearch(operation->key, model->records, model->count, sizeof(*record), by_key);

	if (operation->kind == 'S') {
		for (uint32_t left = operation->length; left && record < end; record++) {
			if (record->version) {
				trace->digest =
					digest_add(trace->digest, model_stamp(model, record));
				left--;
			}
		}
		return;
	}
	if (operation->kind == 'R' || operation->kind == 'M')
		trace->digest =
			digest_add(trace->digest, record->version ? model_stamp(model, record) : 0);
	if (operation->kind != 'R') {
		record->version++;
		operation->stamp = model_stamp(model, record);
	}
}

bool model_run(struct model *model, struct trace *traces, size_t count)
{
	size_t keys = 0;

	for (size_t t = 0; t < count; t++)
		keys += traces[t].count;
	model->records = scratch_memory(keys * sizeof(struct record));
	if (!model->records)
		return false;

	keys = 0;
	for (size_t t = 0; t < count; t++)
		for (size_t i = 0; i < traces[t].count; i++)
			memcpy(model->records[keys++].key, traces[t].operations[i].key, KEY_SIZE);
	qsort(model->records, keys, sizeof(struct record), by_key);
	for (size_t i = 0; i < keys; i++)
		if (!model->count || by_key(&model->records[model->count - 1], &model->records[i]))
			model->records[model->count++] = model->records[i];

	for (size_t t = 0; t < count; t++)
		for (size_t i = 0; i < traces[t].count; i++)
			model_apply(model, &traces[t], &traces[t].operations[i]);
	return true;
}
