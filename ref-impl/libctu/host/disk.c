// SPDX-License-Identifier: MIT
#include <errno.h>
#include <sys/mman.h>

#include "cancel.h"
#include "ctk/ctk.h"
#include "disk.h"

#define MAX_DISKS 1024U

/* Threads read the table without a lock. An entry counts while its size is set. */
struct disk {
	char *memory;
	size_t size;
	uint64_t *failed;
	enum {
		NEVER_USED,
		TAKEN,
		FREE
	} state;
};

static struct disk disks[MAX_DISKS];
unsigned int disk_count;

/*
 * One range around all that the thread has flushed. The kernel visits only the dirty pages in it,
 * and then empties the device's cache once, which is most of the cost.
 */
static _Thread_local struct {
	const struct disk *disk;
	size_t start, end;
} pending __attribute__((tls_model("initial-exec")));

// NOLINTNEXTLINE(readability-non-const-parameter): disk_wait() writes through it
struct disk *disk_add(void *memory, size_t size, uint64_t *failed)
{
	for (unsigned int i = 0; i < MAX_DISKS; i++) {
		if (__atomic_exchange_n(&disks[i].state, TAKEN, __ATOMIC_ACQUIRE) == TAKEN)
			continue;
		disks[i].failed = failed;
		__atomic_store_n(&disks[i].memory, memory, __ATOMIC_RELAXED);
		__atomic_store_n(&disks[i].size, size, __ATOMIC_RELEASE);
		__atomic_fetch_add(&disk_count, 1, __ATOMIC_RELAXED);
		return &disks[i];
	}
	return NULL;
}

void disk_remove(struct disk *disk)
{
	if (pending.disk == disk)
		pending.disk = NULL;
	__atomic_fetch_sub(&disk_count, 1, __ATOMIC_RELAXED);
	__atomic_store_n(&disk->size, 0, __ATOMIC_RELAXED);
	__atomic_store_n(&disk->state, FREE, __ATOMIC_RELEASE);
}

static const struct disk *disk_find(const void *addr)
{
	for (unsigned int i = 0;
	     i < MAX_DISKS && __atomic_load_n(&disks[i].state, __ATOMIC_RELAXED) != NEVER_USED;
	     i++) {
		size_t size = __atomic_load_n(&disks[i].size, __ATOMIC_ACQUIRE);
		const char *memory = __atomic_load_n(&disks[i].memory, __ATOMIC_RELAXED);

		if ((uintptr_t)addr - (uintptr_t)memory < size)
			return &disks[i];
	}
	return NULL;
}

void disk_note(const void *addr, size_t len)
{
	const struct disk *disk = len ? disk_find(addr) : NULL;
	size_t start;

	if (!disk)
		return;
	if (disk != pending.disk) {
		disk_wait();
		pending.disk = disk;
		pending.start = SIZE_MAX;
		pending.end = 0;
	}
	start = (const char *)addr - disk->memory;
	pending.start = min64(pending.start, align_down(start, CTK_PAGE));
	pending.end = max64(pending.end, start + len);
}

void disk_wait(void)
{
	const struct disk *disk = pending.disk;
	int kept_errno = errno, cancel;

	if (!disk)
		return;
	pending.disk = NULL;
	cancel = cancel_forbid();
	if (msync(disk->memory + pending.start, pending.end - pending.start, MS_SYNC))
		__atomic_store_n(disk->failed, 1, __ATOMIC_RELEASE);
	cancel_allow(cancel);
	errno = kept_errno;
}
