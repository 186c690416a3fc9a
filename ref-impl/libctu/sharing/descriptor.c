// SPDX-License-Identifier: MIT
#include "descriptor.h"
#include "client.h"

/* libc defines O_LARGEFILE as 0 where the kernel always sets it. */
#define KERNEL_O_LARGEFILE 0100000
#define SETTABLE_FLAGS (O_APPEND | O_NONBLOCK | O_DIRECT | O_NOATIME | O_ASYNC)
#define KEPT_FLAGS (SETTABLE_FLAGS | O_ACCMODE | O_SYNC | O_TMPFILE | O_NOFOLLOW | O_PATH)

/* The table grows a chunk at a time and never moves, so it can be read without its lock. */
static struct descriptor *table_reach(struct ctu_fs *fs, int fd)
{
	for (unsigned int i = 0; !descriptor_at(fs, fd); i++) {
		struct descriptor *chunk;

		if (fs->fd_chunks[i])
			continue;
		chunk = fs_alloc(fs, FD_CHUNK * sizeof(*chunk));
		if (!chunk)
			return NULL;
		__atomic_store_n(&fs->fd_chunks[i], chunk, __ATOMIC_RELEASE);
	}
	return descriptor_at(fs, fd);
}

static int table_take(struct ctu_fs *fs)
{
	for (int fd = (int)fs->fd_hint; fd < CTU_OPEN_MAX; fd++) {
		struct descriptor *file = table_reach(fs, fd);

		if (!file)
			return -ENOMEM;
		if (!file->taken) {
			file->taken = true;
			fs->fd_hint = fd + 1;
			return fd;
		}
	}
	return -EMFILE;
}

static void table_give(struct ctu_fs *fs, int fd)
{
	fs_lock(fs, &fs->fd_lock);
	descriptor_at(fs, fd)->taken = false;
	fs->fd_hint = min64(fs->fd_hint, fd);
	fs_unlock(fs, &fs->fd_lock);
}

static uint32_t descriptor_take_resource(struct ctu_fs *fs)
{
	uint32_t number = resource_take(fs, fs->client);

	return number || !clients_reap(fs) ? number : resource_take(fs, fs->client);
}

int descriptor_reserve(struct ctu_fs *fs, struct reservation *out)
{
	fs_lock(fs, &fs->fd_lock);
	out->fd = table_take(fs);
	fs_unlock(fs, &fs->fd_lock);
	if (out->fd < 0)
		return out->fd;

	out->ref = descriptor_take_resource(fs);
	out->file = descriptor_take_resource(fs);
	if (!out->ref || !out->file) {
		descriptor_unreserve(fs, out);
		return -ENFILE;
	}
	resource_at(fs, out->ref)->descriptor.fd = out->fd;
	return 0;
}

void descriptor_unreserve(struct ctu_fs *fs, const struct reservation *reserved)
{
	if (reserved->file)
		resource_free(fs, reserved->file);
	if (reserved->ref)
		resource_free(fs, reserved->ref);
	table_give(fs, reserved->fd);
}

static void descriptor_publish(struct ctu_fs *fs, uint32_t ref, const struct node *node)
{
	const struct resource *resource = resource_at(fs, ref);
	struct descriptor *file = descriptor_at(fs, resource->descriptor.fd);
	struct resource *shared = resource_at(fs, resource->file);
	int access = shared->open.flags & (O_ACCMODE | O_PATH);

	file->readable = access == O_RDONLY || access == O_RDWR;
	file->writable = access == O_WRONLY || access == O_RDWR;
	file->path_only = access & O_PATH;
	shared_store(&file->origin, 0);
	file->ref = ref;
	file->node = *node;
	file->shared = shared;
	shared_store(&file->ino, node->ino);
}

void descriptor_install(struct ctu_fs *fs, const struct reservation *reserved,
			const struct node *node, int flags)
{
	flags = (flags & KEPT_FLAGS) | (flags & O_PATH ? 0 : KERNEL_O_LARGEFILE);
	file_ref_open(fs, reserved->ref, reserved->file, node->ino, flags);
	descriptor_publish(fs, reserved->ref, node);
}

int descriptor_adopt(struct ctu_fs *fs, uint32_t ref)
{
	struct resource *resource = resource_at(fs, ref);
	struct descriptor *file = table_reach(fs, resource->descriptor.fd);
	struct node node;
	struct call call;

	if (!file)
		return -ENOMEM;

	call_begin(&call, fs);
	call_lock(&call, inode_lock(fs, resource->ino));
	node = node_of(fs, resource->ino);
	resource->bequeathed = false;
	/* A token may list a descriptor twice, and one reference is enough. */
	if (file->taken) {
		file_ref_drop(&call, ref, &node);
	} else {
		file->taken = true;
		descriptor_publish(fs, ref, &node);
	}
	call_unlock(&call);
	return 0;
}

void descriptor_forget_all(struct ctu_fs *fs)
{
	struct descriptor *file;

	fs->env.lock_init(fs->env.context, &fs->fd_lock);
	fs->fd_hint = 0;
	for (int fd = 0; (file = descriptor_at(fs, fd)); fd++) {
		if (file->taken)
			*file = (struct descriptor){0};
	}
}

/* Opens a reserved descriptor on the open file of @ref, and ends the call, which has it locked. */
static int descriptor_share(struct call *call, const struct reservation *reserved, uint32_t ref,
			    const struct node *node)
{
	file_ref_share(call->fs, reserved->ref, RESOURCE_DESCRIPTOR, ref);
	descriptor_publish(call->fs, reserved->ref, node);
	call_unlock(call);
	resource_free(call->fs, reserved->file);
	return reserved->fd;
}

int descriptor_from_ref(struct ctu_fs *fs, uint32_t ref)
{
	uint32_t ino = resource_at(fs, ref)->ino;
	struct reservation reserved;
	struct call call;
	struct node node;
	int err = descriptor_reserve(fs, &reserved);

	if (err)
		return err;
	call_begin(&call, fs);
	call_lock(&call, inode_lock(fs, ino));
	node = node_of(fs, ino);
	return descriptor_share(&call, &reserved, ref, &node);
}

int ctu_dup(struct ctu_fs *fs, int fd)
{
	const struct descriptor *file;
	struct reservation reserved;
	struct call call;
	int err = descriptor_reserve(fs, &reserved);

	if (err)
		return err;
	file = descriptor_lock_any(&call, fs, fd);
	if (!file) {
		descriptor_unreserve(fs, &reserved);
		return -EBADF;
	}
	return descriptor_share(&call, &reserved, file->ref, &file->node);
}

int ctu_getfl(struct ctu_fs *fs, int fd)
{
	struct call call;
	const struct descriptor *file = descriptor_lock_any(&call, fs, fd);
	int flags = file ? file->shared->open.flags : -EBADF;

	call_unlock(&call);
	return flags;
}

int ctu_setfl(struct ctu_fs *fs, int fd, int flags)
{
	struct call call;
	const struct descriptor *file = descriptor_lock(&call, fs, fd);

	if (!file)
		return -EBADF;
	file->shared->open.flags =
		(file->shared->open.flags & ~SETTABLE_FLAGS) | (flags & SETTABLE_FLAGS);
	call_unlock(&call);
	return 0;
}

int ctu_close(struct ctu_fs *fs, int fd)
{
	struct call call;
	struct descriptor *file = descriptor_lock_any(&call, fs, fd);
	int err;

	if (!file)
		return -EBADF;

	shared_store(&file->ino, 0);
	err = file_ref_drop(&call, file->ref, &file->node);
	call_unlock(&call);
	table_give(fs, fd);
	return err;
}

int descriptor_close_all(struct ctu_fs *fs)
{
	int first_err = 0;

	for (int fd = 0; descriptor_at(fs, fd); fd++) {
		int err = descriptor_at(fs, fd)->ino ? ctu_close(fs, fd) : 0;

		first_err = first_err ? first_err : err;
	}
	return first_err;
}
