// SPDX-License-Identifier: MIT
/*
 * A directory as a row of records, and back. Equal contents give equal records. Only the plainest
 * calls are used, with whole paths, since a preloaded file system may leave the others to the
 * kernel.
 */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "helper.h"

/* The directory, and after its @top bytes the entry in hand. */
static char path[PATH_MAX];
static size_t top;

static char packet[NOTE_MAX_BYTES];
static size_t packet_used;

static void path_set(size_t at, const char *name, size_t length)
{
	errno = ENAMETOOLONG;
	if (at + length >= sizeof(path))
		die("go below", path);
	memcpy(path + at, name, length);
	path[at + length] = 0;
}

/* ---- Packing ---- */

/* A new access time would be a store that the program never caused. */
static int open_quietly(int flags)
{
	int file = open(path, flags | O_NOATIME);

	if (file < 0)
		file = open(path, flags);
	if (file < 0)
		die("open", path);
	return file;
}

static int by_name(const void *one, const void *other)
{
	return strcmp(*(char *const *)one, *(char *const *)other);
}

static void entry_pack(const struct stat *status);

/* Packs each entry of the folder that `path` now names, in order. */
static void folder_pack(void)
{
	const size_t length = strlen(path);
	DIR *folder = fdopendir(open_quietly(O_RDONLY | O_DIRECTORY));
	const struct dirent *entry;
	char **names = NULL;
	size_t count = 0;

	if (!folder)
		die("list", path);
	for (errno = 0; (entry = readdir(folder)); errno = 0) {
		if (!strcmp(entry->d_name, ".") || !strcmp(entry->d_name, ".."))
			continue;
		names = reallocarray(names, count + 1, sizeof(*names));
		if (!names || asprintf(&names[count++], "/%s", entry->d_name) < 0)
			die("list", path);
	}
	if (errno)
		die("list", path);
	closedir(folder);
	if (count)
		qsort(names, count, sizeof(*names), by_name);
	for (size_t i = 0; i < count; i++) {
		struct stat status;

		path_set(length, names[i], strlen(names[i]));
		if (lstat(path, &status))
			die("find", path);
		entry_pack(&status);
		free(names[i]);
	}
	free(names);
	path[length] = 0;
}

static void packet_send(void)
{
	note_send(NOTE_COPY, packet, packet_used);
	packet_used = 0;
}

static void record_put(enum copy_kind kind, uint64_t number, const void *bytes, size_t length)
{
	const struct copy_record record = {kind, length, number};

	if (packet_used + sizeof(record) + length >= sizeof(packet))
		packet_send();
	memcpy(mempcpy(packet + packet_used, &record, sizeof(record)), bytes, length);
	packet_used += sizeof(record) + length;
}

/* Returns its size, which a preloaded library may know better than lstat() does. */
static off_t blocks_pack(int file, const struct stat *status)
{
	static const char zeros[COPY_BLOCK_BYTES];
	const bool is_sparse = status->st_size / 2 > status->st_blocks * 512 + (1 << 20);
	char block[COPY_BLOCK_BYTES];
	ssize_t count;
	off_t at = 0;

	do {
		const off_t data = is_sparse ? lseek(file, at, SEEK_DATA) : at;

		if (data < 0 && errno == ENXIO)
			return status->st_size;
		if (data > at)
			at = data - data % COPY_BLOCK_BYTES;
		count = pread(file, block, sizeof(block), at);
		if (count < 0)
			die("read", path);
		if (memcmp(block, zeros, count) != 0)
			record_put(COPY_BLOCK, at, block, count);
		at += count;
	} while (count);
	return at;
}

static void entry_pack(const struct stat *status)
{
	const size_t length = strlen(path + top);
	const mode_t mode = status->st_mode & ALLPERMS;

	if (S_ISDIR(status->st_mode)) {
		record_put(COPY_FOLDER, mode, path + top, length);
		folder_pack();
	} else if (S_ISREG(status->st_mode)) {
		const int file = open_quietly(O_RDONLY);

		record_put(COPY_FILE, mode, path + top, length);
		record_put(COPY_END, blocks_pack(file, status), "", 0);
		close(file);
	} else if (S_ISLNK(status->st_mode)) {
		char both[COPY_MAX_BYTES];
		const ssize_t count = readlink(path, mempcpy(both, path + top, length), PATH_MAX);

		if (count < 0)
			die("read", path);
		record_put(COPY_LINK, length, both, length + count);
	}
}

void copy_pack(const char *directory)
{
	top = strlen(directory);
	path_set(0, directory, top);
	folder_pack();
	packet_send();
	note_send(NOTE_COPIED, "", 0);
}

/* ---- Unpacking ---- */

/* Returns whether it could. @bytes end in a zero. */
static bool record_apply(const struct copy_record *record, const char *bytes)
{
	static uint64_t written;
	static int file = -1;

	switch (record->kind) {
	case COPY_FOLDER:
		path_set(top, bytes, record->length);
		return !mkdir(path, record->number);
	case COPY_LINK:
		if (record->number > record->length)
			return false;
		path_set(top, bytes, record->number);
		return !symlink(bytes + record->number, path);
	case COPY_FILE:
		path_set(top, bytes, record->length);
		file = open(path, O_RDWR | O_CREAT | O_EXCL, record->number);
		written = 0;
		return file >= 0;
	case COPY_BLOCK:
		written = record->number + record->length;
		errno = ENOSPC;
		return pwrite(file, bytes, record->length, (off_t)record->number) == record->length;
	case COPY_END:
		return (written == record->number || !ftruncate(file, (off_t)record->number)) &&
		       !close(file);
	default:
		return false;
	}
}

/* Returns whether there were any. */
static bool records_fetch(void)
{
	static char bytes[COPY_MAX_BYTES + 1];
	struct copy_record record;
	ssize_t length;

	note_send(NOTE_WANTS, "", 0);
	length = read(NOTE_DESCRIPTOR, packet, sizeof(packet));
	if (length <= 0)
		die("hear", "the worker");
	for (size_t at = 1; at < (size_t)length; at += record.length) {
		errno = EINVAL;
		if (at + sizeof(record) > (size_t)length)
			die("read the copy of", path);
		memcpy(&record, packet + at, sizeof(record));
		at += sizeof(record);
		if (record.length > COPY_MAX_BYTES || at + record.length > (size_t)length)
			die("read the copy of", path);
		*(char *)mempcpy(bytes, packet + at, record.length) = 0;
		if (!record_apply(&record, bytes))
			die("make", path);
	}
	return length > 1;
}

void copy_unpack(const char *directory)
{
	top = strlen(directory);
	path_set(0, directory, top);
	umask(0);
	while (records_fetch())
		continue;
}
