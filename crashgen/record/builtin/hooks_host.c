// SPDX-License-Identifier: MIT
/*
 * The rest of libctu/host, as far as pm_x86.c sees it: an environment that asks for the routines
 * which the workload names, a pmemcheck that never listens, and a disk.
 *
 * On a disk only msync makes a store durable. The stand-in syncs just the pages that were noted, as
 * disk.h promises no more.
 */
#include "ctk/types.h"
#include "hooks.h"
#include "libctu/host/disk.h"
#include "libctu/host/pmemcheck.h"

#define PAGE 4096U
#define MAX_NOTES 1024U

static const char *flush_asked = "", *copy_asked = "";

char *secure_getenv(const char *name)
{
	const char *value = !strcmp(name, "CTU_FLUSH")  ? flush_asked
			    : !strcmp(name, "CTU_COPY") ? copy_asked
							: "";

	return *value ? (char *)value : NULL;
}

char *getenv(const char *name) __attribute__((alias("secure_getenv")));

bool pmemcheck_listens;

void pmemcheck_log(const char *text)
{
	(void)text;
}

unsigned int disk_count;

/* Whole pages of the image. Threads share them, as they share the page cache. */
static struct {
	uint64_t start, end;
} notes[MAX_NOTES];
HOOK_SCRATCH(crashgen_notes, notes);
static unsigned int note_count;

bool hook_on_disk(void)
{
	return disk_count && tap.in_run && tap.recording;
}

static void sync_notes(const void *frame)
{
	for (unsigned int i = 0; i < note_count && tap.recording; i++)
		tap.flush(tap.context, notes[i].start, notes[i].end - notes[i].start,
			  CRASHGEN_MSYNC, frame);
	note_count = 0;
}

static void note_pages(uint64_t start, uint64_t end)
{
	unsigned int i = 0;

	while (i < note_count && (end < notes[i].start || start > notes[i].end))
		i++;
	if (i < note_count) {
		start = min64(start, notes[i].start);
		end = max64(end, notes[i].end);
	} else if (note_count == MAX_NOTES) {
		sync_notes(__builtin_frame_address(0));
		i = note_count++;
	} else {
		note_count++;
	}
	notes[i].start = start;
	notes[i].end = end;
}

void disk_note(const void *addr, size_t len)
{
	const void *routine = hook_leave_routine();

	for (uint64_t done = 0, run; done < len; done += run) {
		uint64_t offset;

		run = len - done;
		offset = hook_locate((uintptr_t)addr + done, &run);
		if (offset != CRASHGEN_NOWHERE)
			note_pages(align_down(offset, PAGE), align_up(offset + run, PAGE));
	}
	hook_enter_routine(routine);
}

void disk_wait(void)
{
	const void *routine = hook_leave_routine();
	const void *frame = routine ?: __builtin_frame_address(0);

	/* Nothing waits for this fence. It is where another thread may run, or a process die. */
	if (tap.recording)
		tap.fence(tap.context, frame);
	sync_notes(frame);
	hook_enter_routine(routine);
}

void pm_choose(void);

void hook_choose(const char *flush, const char *copy)
{
	disk_count = !strcmp(flush, "disk");
	note_count = 0;
	flush_asked = flush;
	copy_asked = copy;
	pm_choose();
	flush_asked = copy_asked = "";
}
