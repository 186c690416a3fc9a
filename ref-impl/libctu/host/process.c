// SPDX-License-Identifier: MIT
/* A mount's place in its process: its descriptors, its protection key, and fork and exec. */
#include <pthread.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <unistd.h>

#include "host.h"
#include "libctu/sharing/descriptor.h"
#include "libctu/sharing/inherit.h"

static_assert(CLIENT_LIMIT == 1U << 16, "a token's id: segment, generation and holder");

/* ---- Descriptors ---- */

int ctu_host_fds(const struct ctu_fs *fs, int fds[CTU_HOST_FDS])
{
	const struct image *image = fs->image;

	if (!image)
		return 0;
	fds[0] = image->fd;
	fds[1] = image->life_fd;
	fds[2] = image->on_module ? image->module_fd : image->shadow_fd;
	return fds[2] < 0 ? 2 : 3;
}

static int process_move_fd(const struct image *image, int *fd)
{
	int moved = fcntl(*fd, F_DUPFD_CLOEXEC, image->lowest_fd);

	if (moved < 0)
		return -errno;
	close(*fd);
	*fd = moved;
	return 0;
}

int ctu_move_host_fd(struct ctu_fs *fs, int fd)
{
	struct image *image = fs->image;

	if (image && fd == image->fd)
		return process_move_fd(image, &image->fd);
	if (image && fd == image->life_fd)
		return process_move_fd(image, &image->life_fd);
	if (image && fd >= 0 && fd == image->module_fd)
		return process_move_fd(image, &image->module_fd);
	if (image && fd >= 0 && fd == image->shadow_fd) {
		int err = process_move_fd(image, &image->shadow_fd);

		shadow_publish(fs, fs->client);
		return err;
	}
	return -EBADF;
}

/* Where the limit on descriptors is too low for that, it stays: a mount is worth more. */
static void process_raise_fd(const struct image *image, int *fd)
{
	if (*fd >= 0 && *fd < image->lowest_fd)
		process_move_fd(image, fd);
}

/* ---- The protection key ---- */

static void process_guard(struct ctu_fs *fs)
{
	struct image *image = fs->image;
	const int access = PROT_READ | PROT_WRITE;
	int key = pkey_alloc(0, PKEY_DISABLE_ACCESS);

	if (key < 0)
		return;
	/* Before Linux 6.12, mprotect takes an entry for 1 GiB of devdax for a broken one. */
	if (image->dax_alignment > CTK_HUGE_PAGE && !image->on_module)
		madvise(image->memory, image->size, MADV_DONTNEED);
	/* Under the module, the image as it lies is read-only already. */
	if (image->module.window
		    ? pkey_mprotect(image->module.window, image->window_size, access, key) ||
			      pkey_mprotect(image->module.metadata_window, CTU_METADATA_END, access,
					    key)
		    : pkey_mprotect(image->memory, image->size, access, key)) {
		pkey_free(key);
		return;
	}
	image->key = key;
	fs->key_bits = (uint32_t)(PKEY_DISABLE_ACCESS | PKEY_DISABLE_WRITE) << 2 * key;
}

int ctu_has_key(const struct ctu_fs *fs)
{
	return fs->key_bits != 0;
}

/* ---- Children that do not inherit ---- */

static pthread_mutex_t unheritable_lock = PTHREAD_MUTEX_INITIALIZER;
static struct image *unheritable;

static void unheritable_enter(void)
{
	pthread_mutex_lock(&unheritable_lock);
}

static void unheritable_leave(void)
{
	pthread_mutex_unlock(&unheritable_lock);
}

/* A child must not keep a dead parent's files open, or the device attached. It unlocks nothing. */
static void unheritable_drop(void)
{
	for (struct image *image = unheritable; image; image = image->next) {
		shmdt(image->segment);
		image->segment = NULL;
		image->client = 0;
		image->at_gate = false;
		image->views.count = 0;
		image_close(image);
	}
	unheritable = NULL;
	unheritable_leave();
}

static void unheritable_watch(void)
{
	pthread_atfork(unheritable_enter, unheritable_leave, unheritable_drop);
}

static void unheritable_add(struct image *image)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, unheritable_watch);
	unheritable_enter();
	image->next = unheritable;
	unheritable = image;
	unheritable_leave();
}

static void unheritable_remove(const struct image *image)
{
	struct image **link = &unheritable;

	unheritable_enter();
	while (*link && *link != image)
		link = &(*link)->next;
	if (*link)
		*link = image->next;
	unheritable_leave();
}

/* ---- Tokens ---- */

static uint64_t token_id(const struct ctu_fs *fs, uint32_t client)
{
	return (uint64_t)fs->image->segment_id << 32 |
	       (uint64_t)fs->clients[client].generation << 16 | client;
}

/*
 * A process that has given up its rights may be unable to open the image again. Then the new client
 * shares our open file, and neither is seen to die before the other has.
 */
static int token_open(const struct image *image, enum ctu_token_kind kind)
{
	int fd = kind == CTU_TOKEN_EXEC ? -1 : image_reopen(image, O_RDWR);

	if (fd < 0 && kind != CTU_TOKEN_EXEC)
		fd = image_reopen(image, O_RDONLY);
	if (fd < 0)
		fd = fcntl(image->life_fd, F_DUPFD_CLOEXEC, 0);
	if (fd < 0)
		return -errno;
	process_raise_fd(image, &fd);
	return fd;
}

/* Returns the token's client. */
static int token_fill(struct ctu_fs *fs, enum ctu_token_kind kind, int fd, const int *fds,
		      size_t count)
{
	int client, err = 0;

	if (kind == CTU_TOKEN_EXEC) {
		err = client_offer_own(fs, fds, count);
		return err ? err : (int)fs->client;
	}

	client = client_create(fs, CLIENT_OFFERED, fd);
	if (client < 0)
		return client;
	if (kind == CTU_TOKEN_FORK || count)
		err = client_bequeath(fs, client, kind == CTU_TOKEN_FORK ? NULL : fds, count);
	if (!err && kind == CTU_TOKEN_FORK)
		err = mappings_bequeath(fs, client);
	return err ? err : client;
}

int ctu_make_token(struct ctu_fs *fs, enum ctu_token_kind kind, const int *fds, size_t count,
		   struct ctu_token *out)
{
	const struct image *image = fs->image;
	int fd, client;

	if (!image || !image->heritable || kind > CTU_TOKEN_EXEC || (count && !fds))
		return -EINVAL;
	fd = token_open(image, kind);
	if (fd < 0)
		return fd;
	client = token_fill(fs, kind, fd, fds, count);
	if (client < 0) {
		close(fd);
		return client;
	}
	*out = (struct ctu_token){.fd = fd, .id = token_id(fs, client)};
	return 0;
}

int ctu_token_dup(struct ctu_fs *fs, uint64_t id)
{
	uint32_t client = id % CLIENT_LIMIT, ref;

	if (!fs->image || id != token_id(fs, client) || fs->clients[client].state != CLIENT_OFFERED)
		return -ESTALE;
	ref = resource_next_of(fs, client, 0);
	if (!ref || resource_at(fs, ref)->kind != RESOURCE_DESCRIPTOR)
		return -ESTALE;
	return descriptor_from_ref(fs, ref);
}

/* Takes up the @token's client, whose descriptor is the mount's life_fd by now; or a new one. */
static int process_become_client(struct ctu_fs *fs, const struct ctu_token *token)
{
	int err = 0;

	if (token) {
		err = client_take_over(fs, token->id % CLIENT_LIMIT, (uint16_t)(token->id >> 16));
		if (err == -ESTALE)
			return err;
	} else {
		int client = client_create(fs, CLIENT_MOUNTED, fs->image->life_fd);

		if (client < 0)
			return client;
		fs->client = client;
	}
	fs->image->client = fs->client;
	shared_store32(&fs->clients[fs->client].pid, getpid());
	mappings_adopt(fs);
	return err;
}

int ctu_forked(struct ctu_fs *fs, const struct ctu_token *token)
{
	struct image *image = fs->image;

	if (!image || !image->heritable || token_segment_id(token) != image->segment_id)
		return -EINVAL;
	close(image->life_fd);
	image->life_fd = token->fd;
	image->client = fs->client = 0;
	descriptor_forget_all(fs);
	return process_become_client(fs, token);
}

/* ---- Coming and going ---- */

int process_enrol(struct ctu_fs *fs, const struct ctu_mount_options *options,
		  struct ctu_error *error)
{
	struct image *image = fs->image;
	int err = process_become_client(fs, options->token);

	if (err == -ESTALE)
		return mount_fail(error, err, "the token has been taken over already");
	if (err) {
		errno = -err;
		return image_fail(error, "cannot join the image's other mounts");
	}

	if (options->token)
		fcntl(image->life_fd, F_SETFD, FD_CLOEXEC);
	image->lowest_fd = (int)min64(options->lowest_host_fd, INT32_MAX);
	process_raise_fd(image, &image->fd);
	process_raise_fd(image, &image->life_fd);
	process_raise_fd(image, &image->module_fd);
	process_raise_fd(image, &image->shadow_fd);
	if (options->flags & CTU_MOUNT_KEYS)
		process_guard(fs);
	if (!image->heritable)
		unheritable_add(image);
	return 0;
}

void process_leave(struct ctu_fs *fs)
{
	struct image *image = fs->image;

	mappings_unmap_all(fs);
	handler_unwatch(fs);
	if (!image->heritable)
		unheritable_remove(image);
	if (image->key)
		pkey_free(image->key);
}
