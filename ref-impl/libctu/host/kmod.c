// SPDX-License-Identifier: MIT
/* A device under the ctk module: attaching and mapping it, for the back end in layout/kmod.c. */
#include <inttypes.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "devdax.h"

/* A dying process loses its locks a moment before it lets go of the device. */
#define CLAIM_ATTEMPTS 100
#define CLAIM_PAUSE_US 10000

static int kmod_ioctl(const struct ctu_fs *fs, unsigned long command, void *argument)
{
	return ioctl(fs->image->module_fd, command, argument) ? -errno : 0;
}

static int kmod_try_device(const struct image *image, const char *path, struct ctu_error *error)
{
	int fd;

	if (image->dax_alignment)
		return devdax_is_attached(image) ? -EBUSY : devdax_check_node(image, error);
	fd = open(path, O_RDONLY | O_EXCL | O_CLOEXEC);
	if (fd < 0)
		return image_fail(error, "cannot open the device");
	close(fd);
	return 0;
}

int kmod_wait_for_device(const struct image *image, const char *path, struct ctu_error *error)
{
	for (int attempt = 0; attempt < CLAIM_ATTEMPTS; attempt++) {
		int err = kmod_try_device(image, path, error);

		if (err != -EBUSY)
			return err;
		usleep(CLAIM_PAUSE_US);
	}
	return mount_fail(error, -EBUSY, "the device is mounted or in use");
}

static int kmod_attach_device(struct image *image, struct ctu_error *error)
{
	struct ctk_ioc_attach attach = {.fd = image->fd};
	int control = open(CTK_CONTROL_PATH, O_RDWR | O_CLOEXEC);
	int err = 0;

	if (control < 0 && errno == ENOENT)
		return mount_fail(error, -ENODEV,
				  "a device needs the ctk module, which is not loaded");
	if (control < 0)
		return image_fail(error, "cannot open " CTK_CONTROL_PATH);

	image->module_fd = ioctl(control, CTK_IOC_ATTACH, &attach);
	if (image->module_fd < 0 && *attach.why.text)
		err = mount_refuse(error, -errno, attach.why.text);
	else if (image->module_fd < 0 && errno == ENODEV)
		err = mount_fail(error, -ENODEV, "the device %s",
				 image->dax_alignment
					 ? "lies in several ranges, and the ctk module needs one"
					 : "is not persistent memory with synchronous DAX");
	else if (image->module_fd < 0)
		err = image_fail(error, "the ctk module cannot attach the device");
	else if (image->dax_alignment && devdax_mark_attached(image))
		err = image_fail(error, "cannot lock the device");
	close(control);
	return err;
}

static void *kmod_map_part(const struct image *image, uint64_t offset, uint64_t size, int access)
{
	void *memory = mmap(NULL, size, access, MAP_SHARED, image->module_fd, (off_t)offset);

	return memory == MAP_FAILED ? NULL : memory;
}

int kmod_map(struct image *image, struct ctu_error *error)
{
	struct ctk_ioc_info info;
	int err = kmod_attach_device(image, error);

	if (err)
		return err;
	if (ioctl(image->module_fd, CTK_IOC_INFO, &info))
		return image_fail(error, "cannot ask the ctk module about the device");

	image->module.ioctl = kmod_ioctl;
	image->medium = MEDIUM_DAX;
	image->size = info.pages * CTK_PAGE;
	image->window_size = info.virtual_size / 2;
	image->module.window = kmod_map_part(image, image->window_size, image->window_size,
					     PROT_READ | PROT_WRITE);
	if (!image->module.window && errno == ENOMEM)
		return mount_fail(error, -ENOMEM,
				  "the process has no %" PRIu64
				  " GiB of free addresses for the device",
				  image->window_size >> 30);
	if (image->module.window)
		image->module.metadata_window =
			kmod_map_part(image, 0, CTU_METADATA_END, PROT_READ | PROT_WRITE);
	if (image->module.metadata_window)
		image->memory = kmod_map_part(image, info.virtual_size, image->size, PROT_READ);
	return image->memory ? 0 : image_fail(error, "cannot map the device");
}

off_t kmod_following_offset(const struct image *image, uint64_t addr)
{
	return (off_t)(4 * image->window_size + addr);
}

void kmod_close(struct image *image)
{
	if (image->module.window)
		munmap(image->module.window, image->window_size);
	if (image->module.metadata_window)
		munmap(image->module.metadata_window, CTU_METADATA_END);
	if (image->module_fd >= 0)
		close(image->module_fd);
}
