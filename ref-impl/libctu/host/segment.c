// SPDX-License-Identifier: MIT
/*
 * The segment that the mounts of an image share, with no server and no file of its own.
 *
 * Each client has a read lock on the byte of the image whose number gives the segment's id and its
 * own. The kernel drops that lock with the process, so a lock means a live client, and the process
 * that finds none is the first: it recovers the image, and makes a new segment.
 *
 * That is a System V segment which is marked for removal at birth, and so dies with its last user.
 * But no process has it attached during exec. So if the first mount is heritable, the segment is
 * removed by the last to leave, or if that one is killed, by the next first mount, which finds it
 * by its key. ctfs-run has no such need: its first mount stays, and is not heritable.
 */
#include <sys/shm.h>
#include <unistd.h>

#include "ctk/hash.h"
#include "host.h"

#define GATE_BYTE 0
#define FIRST_ID_BYTE 1

/* A dying process loses its segment a moment before its locks. */
#define JOIN_ATTEMPTS 2000
#define JOIN_PAUSE_US 1000

/* Change this with any change to what the segment holds. */
#define SEGMENT_MAGIC 0x3730676573557463ULL /* "ctUseg07" */

struct segment_header {
	uint64_t magic;
	uint64_t device, inode;
	uint64_t size;
	uint64_t on_module, salvaged;
	uint64_t outlives; /* it is not marked for removal */
	uint64_t padding;
};

static int segment_lock(int fd, int command, short type, off_t byte)
{
	struct flock lock = {.l_type = type, .l_whence = SEEK_SET, .l_start = byte, .l_len = 1};
	int result;

	do
		result = fcntl(fd, command, &lock);
	while (result && errno == EINTR);
	return result;
}

int segment_enter_gate(struct image *image, bool exclusive)
{
	int result = segment_lock(image->life_fd, F_OFD_SETLKW, exclusive ? F_WRLCK : F_RDLCK,
				  GATE_BYTE);

	image->at_gate = !result;
	return result;
}

void segment_leave_gate(struct image *image)
{
	if (image->at_gate)
		segment_lock(image->life_fd, F_OFD_SETLK, F_UNLCK, GATE_BYTE);
	image->at_gate = false;
}

static off_t segment_byte(const struct image *image, uint32_t client)
{
	return FIRST_ID_BYTE + (off_t)image->segment_id * CLIENT_LIMIT + client;
}

int segment_announce(const struct image *image, int fd, uint32_t client)
{
	return segment_lock(fd, F_OFD_SETLK, F_RDLCK, segment_byte(image, client)) ? -errno : 0;
}

bool segment_is_alive(const struct image *image, uint32_t client)
{
	struct flock lock = {.l_type = F_WRLCK,
			     .l_whence = SEEK_SET,
			     .l_start = segment_byte(image, client),
			     .l_len = 1};

	return fcntl(image->fd, F_OFD_GETLK, &lock) || lock.l_type != F_UNLCK;
}

/* Closing would not do: a child of fork() may hold the same open file. */
void segment_withdraw(struct image *image)
{
	if (image->client)
		segment_lock(image->life_fd, F_OFD_SETLK, F_UNLCK,
			     segment_byte(image, image->client));
	image->client = 0;
}

/* The id that some client has, or -1. */
static int segment_find(const struct image *image)
{
	struct flock lock = {.l_type = F_WRLCK,
			     .l_whence = SEEK_SET,
			     .l_start = FIRST_ID_BYTE,
			     .l_len = CTK_DEVDAX_LOCK_BYTE - FIRST_ID_BYTE};

	if (fcntl(image->fd, F_OFD_GETLK, &lock) || lock.l_type == F_UNLCK)
		return -1;
	return (int)((lock.l_start - FIRST_ID_BYTE) / CLIENT_LIMIT & INT32_MAX);
}

bool segment_has_others(const struct image *image)
{
	return segment_find(image) >= 0;
}

static struct segment_header segment_header_for(const struct image *image, size_t size)
{
	return (struct segment_header){.magic = SEGMENT_MAGIC,
				       .device = image->status.st_dev,
				       .inode = image->status.st_ino,
				       .size = size,
				       .on_module = image->on_module,
				       .salvaged = image->salvaged};
}

static struct segment_header *segment_attach(int id)
{
	void *memory = shmat(id, NULL, 0);

	return (intptr_t)memory == -1 ? NULL : memory;
}

bool segment_follow_backend(struct image *image, const struct ctu_token *token)
{
	struct segment_header *header =
		segment_attach(token ? token_segment_id(token) : segment_find(image));
	const struct segment_header wanted = segment_header_for(image, 0);
	/* In another container, the id may be that of any segment. */
	bool is_ours =
		header && memcmp(header, &wanted, offsetof(struct segment_header, size)) == 0;

	if (is_ours) {
		image->on_module = header->on_module;
		image->salvaged = header->salvaged;
	}
	if (header)
		shmdt(header);
	return is_ours;
}

static int segment_keep(struct image *image, int id, struct segment_header *header)
{
	image->segment = header;
	image->segment_id = id;
	image->shared = header + 1;
	return 0;
}

int segment_join_id(struct image *image, int id, size_t size, struct ctu_error *error)
{
	const struct segment_header wanted = segment_header_for(image, size);
	struct segment_header *header = segment_attach(id);

	if (header && memcmp(header, &wanted, offsetof(struct segment_header, outlives)) == 0)
		return segment_keep(image, id, header);
	if (header)
		shmdt(header);
	return mount_fail(error, -ESTALE,
			  "the shared memory of the inherited mount is gone, or closed to us");
}

int segment_join(struct image *image, size_t size, struct ctu_error *error)
{
	for (int attempt = 0; attempt < JOIN_ATTEMPTS; attempt++) {
		int id = segment_find(image);

		if (id < 0)
			return -ESRCH;
		if (!segment_join_id(image, id, size, NULL))
			return 0;
		usleep(JOIN_PAUSE_US);
	}
	return mount_fail(error, -EBUSY,
			  "the image is in use by a process that cannot be joined: one in another "
			  "container, or with another version of ctFS");
}

/* Whether its maker was killed before it could mark it for removal, or write its header. */
static bool segment_is_stillborn(int id, size_t size)
{
	struct shmid_ds status;

	return shmctl(id, IPC_STAT, &status) == 0 && status.shm_segsz == size && !status.shm_nattch;
}

/* Removes the segment that killed processes left for this image, and returns its key. */
static key_t segment_clear_key(const struct segment_header *wanted)
{
	const size_t len = offsetof(struct segment_header, size);
	key_t key = (key_t)(ctk_hash(wanted, len, 0) | 1); /* 0 is IPC_PRIVATE. */
	int id = shmget(key, 0, 0);
	bool stillborn = id >= 0 && segment_is_stillborn(id, sizeof(*wanted) + wanted->size);
	struct segment_header *header = id < 0 ? NULL : segment_attach(id);

	if (!header)
		return key;
	if (header->magic ? memcmp(header, wanted, len) == 0 : stillborn)
		shmctl(id, IPC_RMID, NULL);
	shmdt(header);
	return key;
}

int segment_create(struct image *image, size_t size, struct ctu_error *error)
{
	const struct segment_header wanted = segment_header_for(image, size);
	const int flags = IPC_CREAT | IPC_EXCL | SHM_NORESERVE | 0600;
	int id = shmget(segment_clear_key(&wanted), sizeof(wanted) + size, flags);
	struct shmid_ds access = {0};
	struct segment_header *header;
	int err;

	if (id < 0)
		id = shmget(IPC_PRIVATE, sizeof(wanted) + size, flags);
	if (id < 0)
		return image_fail(error, "cannot make a shared memory segment");

	header = segment_attach(id);
	err = header ? 0 : image_fail(error, "cannot attach the shared memory segment");
	if (!header || !image->heritable)
		shmctl(id, IPC_RMID, NULL); /* Linux lets others attach it all the same. */
	if (!header)
		return err;

	/* Whoever may write the image may join. */
	access.shm_perm.uid = image->status.st_uid;
	access.shm_perm.gid = image->status.st_gid;
	access.shm_perm.mode = 0600 | (image->status.st_mode & 0022) * 3;
	shmctl(id, IPC_SET, &access);

	*header = wanted;
	header->outlives = image->heritable;
	return segment_keep(image, id, header);
}

void segment_close(struct image *image)
{
	const struct segment_header *header = image->segment;

	segment_withdraw(image);
	if (header && header->outlives && !segment_has_others(image))
		shmctl(image->segment_id, IPC_RMID, NULL);
	if (header)
		shmdt(header);
	image->segment = NULL;
	segment_leave_gate(image);
}
