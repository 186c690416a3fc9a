// SPDX-License-Identifier: MIT
/*
 * What the embedded back end maps in place of a hole. It must read as zeros and take no page of the
 * image, and it must vanish when any process fills the hole, without waiting for the one that maps
 * it.
 *
 * So each mount has a shadow: an empty file in memory, of a huge size. Holes are mapped to its last
 * SHADOW_SIZE bytes. To revoke them, a writer opens the shadow through /proc and cuts those bytes
 * off. The kernel then raises SIGBUS at the next access, and the fault maps what is there by now.
 * The shadow is sealed against growing, so what was cut off never comes back.
 */
#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "cancel.h"
#include "host.h"

#define FIRST_SIZE ((off_t)1 << 62)

/* A process that dies, or has just been forked, is out of reach for a moment. */
#define REACH_ATTEMPTS 2000
#define REACH_PAUSE_US 1000

void shadow_open(struct image *image)
{
	image->shadow_fd = memfd_create("ctfs-holes", MFD_CLOEXEC | MFD_ALLOW_SEALING);
}

void shadow_publish(const struct ctu_fs *fs, uint32_t client)
{
	struct client *record = &fs->clients[client];
	struct stat status;

	shared_store32(&record->shadow_pid, shared_load32(&fs->clients[fs->client].pid));
	shared_store32(&record->shadow_fd, fs->image->shadow_fd);
	shared_store32(&record->shadow_ino,
		       fstat(fs->image->shadow_fd, &status) ? 0 : status.st_ino);
}

/* Only root and our user can open our descriptors. A group with a user's number is that user's. */
static bool shadow_is_in_reach(const struct image *image)
{
	const struct stat *status = &image->status;

	return status->st_uid == geteuid() && !(status->st_mode & S_IWOTH) &&
	       (!(status->st_mode & S_IWGRP) || status->st_gid == status->st_uid) &&
	       (!status->st_uid || prctl(PR_GET_DUMPABLE) == 1);
}

off_t shadow_offset(const struct image *image)
{
	off_t size = shadow_is_in_reach(image) ? lseek(image->shadow_fd, 0, SEEK_END) : -1;
	struct rlimit limit;

	/* Under a limit on file size, this would raise SIGXFSZ. Others may share the file. */
	if (!size && !getrlimit(RLIMIT_FSIZE, &limit) && limit.rlim_cur == RLIM_INFINITY) {
		if (ftruncate(image->shadow_fd, FIRST_SIZE) && errno != EPERM)
			return -1;
		size = fcntl(image->shadow_fd, F_ADD_SEALS, F_SEAL_GROW)
			       ? -1
			       : lseek(image->shadow_fd, 0, SEEK_END);
	}
	return size > 0 ? size - (off_t)SHADOW_SIZE : -1;
}

/* EPERM means that another has cut off even more meanwhile. */
static int shadow_was_cut(int result)
{
	return result && errno != EPERM ? -errno : 0;
}

static bool shadow_is(const struct stat *status, const struct client *record)
{
	return (uint32_t)status->st_ino == shared_load32(&record->shadow_ino) &&
	       S_ISREG(status->st_mode) && !status->st_nlink;
}

/* The id may be another thread's by now, so nothing is opened for writing before it is known. */
static int shadow_cut_through(unsigned long thread, const struct client *record)
{
	struct stat found;
	char path[64];
	int place, err;

	(void)snprintf(path, sizeof(path), "/proc/%lu/fd/%u", thread,
		       shared_load32(&record->shadow_fd));
	place = open(path, O_PATH | O_CLOEXEC);
	/* With no descriptor to spare, we must trust that the name leads to one file twice. */
	if (place < 0 && errno != EMFILE && errno != ENFILE)
		return -errno;
	if (place >= 0)
		(void)snprintf(path, sizeof(path), "/proc/thread-self/fd/%d", place);
	err = stat(path, &found) == 0 && shadow_is(&found, record)
		      ? shadow_was_cut(truncate(path, found.st_size - (off_t)SHADOW_SIZE))
		      : -ESRCH;
	if (place >= 0)
		close(place);
	return err;
}

/* A process whose first thread has ended shows its descriptors only under the others. */
static int shadow_cut_through_threads(const struct client *record)
{
	_Alignas(struct dirent64) char entries[1024];
	int err = -ESRCH, folder;
	long len;

	(void)snprintf(entries, sizeof(entries), "/proc/%u/task",
		       shared_load32(&record->shadow_pid));
	folder = open(entries, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (folder < 0)
		return -errno;
	len = syscall(SYS_getdents64, folder, entries, sizeof(entries));
	close(folder);
	for (long at = 0; at < len && err;
	     at += ((const struct dirent64 *)(entries + at))->d_reclen)
		err = shadow_cut_through(
			strtoul(entries + at + offsetof(struct dirent64, d_name), NULL, 10),
			record);
	return err;
}

static int shadow_cut_of(const struct image *image, const struct client *record)
{
	struct stat own;

	/* Processes that come from one by fork share it. */
	if (fstat(image->shadow_fd, &own) == 0 && shadow_is(&own, record))
		return shadow_was_cut(
			own.st_size ? ftruncate(image->shadow_fd, own.st_size - (off_t)SHADOW_SIZE)
				    : 0);
	return shadow_cut_through(shared_load32(&record->shadow_pid), record)
		       ? shadow_cut_through_threads(record)
		       : 0;
}

/* One that is on offer is in exec, which ends its mappings, or looks for itself after fork. */
static bool shadow_is_needed(const struct ctu_fs *fs, uint32_t client)
{
	return __atomic_load_n(&fs->clients[client].state, __ATOMIC_ACQUIRE) == CLIENT_MOUNTED &&
	       segment_is_alive(fs->image, client);
}

int shadow_revoke(struct ctu_fs *fs, uint32_t client)
{
	int cancel = cancel_forbid(), attempts = REACH_ATTEMPTS;

	while (attempts && shadow_cut_of(fs->image, &fs->clients[client]) &&
	       shadow_is_needed(fs, client)) {
		usleep(REACH_PAUSE_US);
		attempts--;
	}
	cancel_allow(cancel);
	return attempts ? 0 : -EBUSY;
}
