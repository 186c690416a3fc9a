// SPDX-License-Identifier: MIT
/* Opening, mapping and closing an image. */
#include <libgen.h>
#include <limits.h>
#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "devdax.h"
#include "disk.h"
#include "pmemcheck.h"

/* The size that stat gives a device is 0. */
static int image_measure(struct image *image)
{
	off_t end;

	if (fstat(image->fd, &image->status))
		return -1;
	if (devdax_measure(image))
		return 0;
	end = lseek(image->fd, 0, SEEK_END);
	image->size = end;
	return end < 0 ? -1 : 0;
}

int image_open(struct image *image, const char *path, int flags, struct ctu_error *error)
{
	/* O_NONBLOCK keeps a FIFO from hanging the open, and means nothing to what we accept. */
	int fd = open(path, flags | O_CLOEXEC | O_NONBLOCK | O_NOCTTY, 0666);
	int err = 0;

	*image = (struct image){.fd = fd, .life_fd = fd, .module_fd = -1, .shadow_fd = -1};
	if (fd < 0 && errno == EBUSY)
		return mount_fail(error, -EBUSY, "the device is mounted or in use");
	if (fd < 0 && errno == ENXIO && devdax_is_unbound(path))
		return mount_fail(error, -ENXIO,
				  "the device is disabled, or serves as system RAM; see daxctl "
				  "reconfigure-device --mode=devdax");
	if (fd < 0)
		return image_fail(error, "cannot open the image");

	/* The size is read at the gate, where no mkfs is changing it. */
	if (fstat(fd, &image->status) == 0 && !S_ISREG(image->status.st_mode) &&
	    !image_is_device(image) && !devdax_measure(image))
		err = mount_refuse(error, -EMEDIUMTYPE,
				   "it is neither a regular file nor a block device, nor devdax");
	else if (segment_enter_gate(image, (flags & O_ACCMODE) != O_RDONLY) || image_measure(image))
		err = image_fail(error, "cannot lock the image");
	if (err)
		close(fd);
	return err;
}

static bool image_is_behind(const struct image *image, int fd)
{
	struct stat status;

	return fstat(fd, &status) == 0 && status.st_dev == image->status.st_dev &&
	       status.st_ino == image->status.st_ino;
}

int image_open_to_mount(struct image *image, const char *path, const struct ctu_token *token,
			struct ctu_error *error)
{
	int err = token ? 0 : image_open(image, path, O_RDWR, error);

	if (err)
		return err;
	if (token)
		*image = (struct image){.life_fd = token->fd, .module_fd = -1, .shadow_fd = -1};

	image->fd = open(path, O_RDWR | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
	if (image->fd < 0 || image_measure(image))
		err = image_fail(error, "cannot open the image");
	else if (!image_is_behind(image, image->life_fd))
		err = mount_fail(error, -ESTALE, "the image has been replaced by another file");
	if (err)
		image_close(image);
	return err;
}

int image_require_idle(const struct image *image, struct ctu_error *error)
{
	if (segment_has_others(image))
		return mount_fail(error, -EBUSY, "the image is mounted");
	/* Of a block device, O_EXCL has seen to this. */
	return image->dax_alignment ? kmod_wait_for_device(image, NULL, error) : 0;
}

int image_reopen(const struct image *image, int flags)
{
	char path[sizeof("/proc/thread-self/fd/") + 10];

	(void)snprintf(path, sizeof(path), "/proc/thread-self/fd/%d", image->fd);
	return open(path, flags | O_CLOEXEC);
}

/* In steps, as ext4 cuts one long request into extents that are not aligned for huge pages. */
static int image_fallocate(const struct image *image, uint64_t size)
{
	int err = 0;

	for (uint64_t at = 0; at < size && !err; at += CTK_HUGE_PAGE)
		err = posix_fallocate(image->fd, (off_t)at, (off_t)min64(size - at, CTK_HUGE_PAGE));
	return err;
}

int image_allocate(struct image *image, uint64_t size, struct ctu_error *error)
{
	uint64_t held = image->status.st_blocks * 512ULL;
	uint64_t old_size = image->size;
	struct statvfs space;
	int err;

	if (image_is_device(image))
		return size <= old_size
			       ? 0
			       : mount_fail(error, -EINVAL, "the device is smaller than that");
	if (held >= size && old_size >= size)
		return 0;

	/* Asking first spares the disk from being filled on the way to the same answer. */
	if (fstatvfs(image->fd, &space) == 0 && space.f_blocks &&
	    held + space.f_bavail * space.f_frsize < size)
		errno = ENOSPC;
	else
		errno = image_fallocate(image, size);
	if (!errno && !image_measure(image))
		return 0;

	err = image_fail(error, "cannot allocate the image's blocks");
	if (!image_measure(image) && image->size > old_size &&
	    !ftruncate(image->fd, (off_t)old_size))
		image->size = old_size;
	return err;
}

char *image_reserve(size_t size, size_t alignment)
{
	char *area = mmap(NULL, size + alignment, PROT_NONE,
			  MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	size_t before;

	if (area == MAP_FAILED)
		return NULL;
	before = -(uintptr_t)area % alignment;
	if (before)
		munmap(area, before);
	munmap(area + before + size, alignment - before);
	return area + before;
}

static size_t image_mapped_size(const struct image *image)
{
	return align_up(max64(image->size, 1), max64(image->dax_alignment, CTK_PAGE));
}

/* Tried on one page, as a MAP_FIXED that fails may leave a gap for another thread to map into. */
static bool image_is_dax(const struct image *image)
{
	void *page = mmap(NULL, CTK_PAGE, PROT_READ | PROT_WRITE, MAP_SHARED_VALIDATE | MAP_SYNC,
			  image->fd, 0);

	return page != MAP_FAILED && munmap(page, CTK_PAGE) == 0;
}

static enum medium_kind image_medium(const struct image *image)
{
	struct statfs host;

	if (image->dax_alignment || image_is_dax(image))
		return MEDIUM_DAX;
	if (!image_is_device(image) && fstatfs(image->fd, &host) == 0 &&
	    (host.f_type == TMPFS_MAGIC || host.f_type == RAMFS_MAGIC ||
	     host.f_type == HUGETLBFS_MAGIC))
		return MEDIUM_MEMORY;
	return MEDIUM_DISK;
}

static bool image_fill_reserve(struct image *image, size_t size, int sharing)
{
	int flags = image->medium == MEDIUM_DAX ? MAP_SHARED_VALIDATE | MAP_SYNC
						: sharing | MAP_NORESERVE;

	if (image->dax_alignment && sharing == MAP_PRIVATE)
		return devdax_copy_begin(image, size) == 0;
	return mmap(image->memory, size, PROT_READ | PROT_WRITE, flags | MAP_FIXED, image->fd, 0) !=
	       MAP_FAILED;
}

int image_map(struct image *image, int sharing, struct ctu_error *error)
{
	size_t size = image_mapped_size(image);

	image->medium = sharing == MAP_SHARED ? image_medium(image) : MEDIUM_MEMORY;
	image->memory = image_reserve(size, max64(image->dax_alignment, CTK_HUGE_PAGE));
	if (!image->memory || !image_fill_reserve(image, size, sharing)) {
		int err = image_fail(error, "cannot map the image");

		image_unmap(image);
		return err;
	}
	if (sharing == MAP_SHARED)
		pmemcheck_register(image->fd, image->memory, image->size);
	return 0;
}

void image_spare_neighbours(const struct image *image, void *memory)
{
	if (ctk_has_bad(&image->known) && !image->dax_alignment)
		madvise(memory, align_down(image->size, CTK_PAGE), MADV_RANDOM);
}

/* For writing: on DAX, a read of a block that was never written maps only the zero page. */
void image_prefault(const struct image *image)
{
	size_t size = image_mapped_size(image);

	if (madvise(image->memory, size, ADVICE_POPULATE_WRITE) == 0 || errno != EINVAL)
		return;
	/* An older kernel. The atomic add changes nothing, even under another process's stores. */
	for (size_t at = 0; at < size; at += CTK_PAGE)
		__atomic_fetch_add((volatile char *)image->memory + at, 0, __ATOMIC_RELAXED);
}

int image_sync(const struct image *image)
{
	return image->medium == MEDIUM_DISK && fdatasync(image->fd) ? -errno : 0;
}

int image_sync_name(const char *path, struct ctu_error *error)
{
	char copy[PATH_MAX];
	int folder, err = 0;

	(void)snprintf(copy, sizeof(copy), "%s", path);
	folder = open(dirname(copy), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (folder < 0)
		return 0; /* One that we may write and not read cannot be synced. */
	if (fsync(folder) && errno != EINVAL)
		err = image_fail(error, "cannot write the image's name");
	close(folder);
	return err;
}

void image_unmap(struct image *image)
{
	if (!image->memory)
		return;
	if (image->salvaged_size) {
		munmap(image->memory, image->salvaged_size);
		image->memory = NULL;
		image->salvaged_size = 0;
		return;
	}
	if (image->disk)
		disk_remove(image->disk);
	image->disk = NULL;
	if (image->copied)
		devdax_copy_end(image);
	pmemcheck_unregister(image->memory, image_mapped_size(image));
	/* The module's view of the image has no alignment, and other mappings may follow it. */
	munmap(image->memory, image->on_module ? image->size : image_mapped_size(image));
	image->memory = NULL;
}

void image_close(struct image *image)
{
	image_unmap(image);
	free(image->known.bad);
	image->known.bad = NULL;
	kmod_close(image);
	segment_close(image);
	if (image->shadow_fd >= 0)
		close(image->shadow_fd);
	if (image->life_fd != image->fd)
		close(image->life_fd);
	if (image->fd >= 0)
		close(image->fd);
}
