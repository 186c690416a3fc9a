// SPDX-License-Identifier: MIT
/*
 * The segment that the mounts of an image share, with no server and no file of its own.
 *
 * It is a System V segment that is marked for removal at birth, so it dies with its last user and
 * can never be stale. Each mount holds a read lock on the byte of the image whose number gives the
 * segment's id. The kernel drops that lock with the process, so a lock means a live mount, and the
 * process that finds none is the first and must recover the image.
 */
#include <sys/shm.h>
#include <unistd.h>

#include "image.h"

#define GATE_BYTE 0
#define FIRST_ID_BYTE 1

/* A dying process loses its segment a moment before its locks. */
#define JOIN_ATTEMPTS 2000
#define JOIN_PAUSE_US 1000

/* Change this with any change to what the segment holds. */
#define SEGMENT_MAGIC 0x3130676573557463ULL /* "ctUseg01" */

struct segment_header {
	uint64_t magic;
	uint64_t device, inode;
	uint64_t size;
	uint64_t padding[4];
};

static int segment_lock(const struct image *image, int command, short type, off_t byte, off_t len)
{
	struct flock lock = {.l_type = type, .l_whence = SEEK_SET, .l_start = byte, .l_len = len};
	int result;

	do
		result = fcntl(image->fd, command, &lock);
	while (result && errno == EINTR);
	return result;
}

int segment_enter_gate(const struct image *image, bool exclusive)
{
	return segment_lock(image, F_OFD_SETLKW, exclusive ? F_WRLCK : F_RDLCK, GATE_BYTE, 1);
}

void segment_leave_gate(const struct image *image)
{
	segment_lock(image, F_OFD_SETLK, F_UNLCK, GATE_BYTE, 1);
}

/* The id that another mount holds, or -1. */
static int segment_find(const struct image *image)
{
	struct flock lock = {.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = FIRST_ID_BYTE};

	if (fcntl(image->fd, F_OFD_GETLK, &lock) || lock.l_type == F_UNLCK)
		return -1;
	return (int)((lock.l_start - FIRST_ID_BYTE) & INT32_MAX);
}

bool segment_has_others(const struct image *image)
{
	return segment_find(image) >= 0;
}

static struct segment_header segment_header_for(const struct image *image, size_t size)
{
	return (struct segment_header){
		SEGMENT_MAGIC, image->status.st_dev, image->status.st_ino, size, {0}};
}

static struct segment_header *segment_attach(int id)
{
	void *memory = shmat(id, NULL, 0);

	return (intptr_t)memory == -1 ? NULL : memory;
}

static int segment_announce(struct image *image, int id, struct segment_header *header,
			    void **shared, struct ctu_error *error)
{
	image->segment = header;
	*shared = header + 1;
	if (segment_lock(image, F_OFD_SETLK, F_RDLCK, FIRST_ID_BYTE + (off_t)id, 1))
		return image_fail(error, "cannot lock the image");
	return 0;
}

int segment_join(struct image *image, size_t size, void **shared, struct ctu_error *error)
{
	const struct segment_header wanted = segment_header_for(image, size);

	for (int attempt = 0; attempt < JOIN_ATTEMPTS; attempt++) {
		int id = segment_find(image);
		struct segment_header *header;

		if (id < 0)
			return -ESRCH;
		header = segment_attach(id);
		if (header && memcmp(header, &wanted, sizeof(wanted)) == 0)
			return segment_announce(image, id, header, shared, error);
		if (header)
			shmdt(header);
		usleep(JOIN_PAUSE_US);
	}
	return mount_fail(error, -EBUSY,
			  "the image is in use by a process that cannot be joined: one in another "
			  "container, or with another version of ctFS");
}

int segment_create(struct image *image, size_t size, void **shared, struct ctu_error *error)
{
	int id = shmget(IPC_PRIVATE, sizeof(struct segment_header) + size, SHM_NORESERVE | 0600);
	struct shmid_ds access = {0};
	struct segment_header *header;
	int err;

	if (id < 0)
		return image_fail(error, "cannot make a shared memory segment");

	/* Whoever may write the image may join. */
	access.shm_perm.uid = image->status.st_uid;
	access.shm_perm.gid = image->status.st_gid;
	access.shm_perm.mode = 0600 | (image->status.st_mode & 0022) * 3;
	shmctl(id, IPC_SET, &access);

	header = segment_attach(id);
	err = header ? 0 : image_fail(error, "cannot attach the shared memory segment");
	shmctl(id, IPC_RMID, NULL); /* Linux lets others attach it all the same. */
	if (!header)
		return err;

	*header = segment_header_for(image, size);
	return segment_announce(image, id, header, shared, error);
}

void segment_close(struct image *image)
{
	/* Closing would not do: a child of fork() may hold the same open file. */
	segment_lock(image, F_OFD_SETLK, F_UNLCK, 0, 0);
	if (image->segment)
		shmdt(image->segment);
	image->segment = NULL;
}
