// SPDX-License-Identifier: MIT
/*
 * The kmod back end: ctk runs in the kernel, and the MMU translates. A file's bytes are copied at
 * the window's base plus their address. The data partition takes a quarter of a process's
 * addresses, so the part of the metadata partition that is in use gets a small window of its own.
 *
 * A store to a hole on a full device would raise SIGBUS, and directories must tell holes from
 * buckets. So resolve still asks the PPT, through a read-only mapping, whether a page is there.
 */
#include <inttypes.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "host.h"

/* A dying process loses its locks a moment before it lets go of the device. */
#define CLAIM_ATTEMPTS 100
#define CLAIM_PAUSE_US 10000

static int kmod_ioctl(const struct ctu_fs *fs, unsigned long command, void *argument)
{
	return ioctl(fs->image->module_fd, command, argument) ? -errno : 0;
}

/* The module recovered ctk when the device was attached, and keeps its own state. */
static int kmod_attach(struct ctu_fs *fs, void *state, bool first)
{
	(void)fs;
	(void)state;
	(void)first;
	return 0;
}

static void *kmod_resolve(const struct ctu_fs *fs, uint64_t addr, uint64_t *len)
{
	return ctk_resolve(&fs->ctk, addr, len) ? fs_window_at(fs, addr) : NULL;
}

static int kmod_back(struct ctu_fs *fs, uint64_t addr, uint64_t pages, unsigned int flags)
{
	struct ctk_ioc_range range = {.addr = addr,
				      .pages = pages,
				      .flags = flags,
				      .mapped_at = (uintptr_t)fs_window_at(fs, addr)};

	return kmod_ioctl(fs, CTK_IOC_BACK, &range);
}

static int kmod_release(struct ctu_fs *fs, uint64_t addr, uint64_t pages)
{
	struct ctk_ioc_range range = {.addr = addr, .pages = pages};

	return kmod_ioctl(fs, CTK_IOC_RELEASE, &range);
}

static int kmod_pswap(struct ctu_fs *fs, const struct ctk_swap *swaps, unsigned int count,
		      uint64_t flag, unsigned int flags)
{
	struct ctk_ioc_pswap_two two = {.first = {.a = swaps->a,
						  .b = swaps->b,
						  .pages = swaps->pages,
						  .flag = flag,
						  .flags = flags}};

	if (count == 1)
		return kmod_ioctl(fs, CTK_IOC_PSWAP, &two.first);
	two.a = swaps[1].a;
	two.b = swaps[1].b;
	two.pages = swaps[1].pages;
	return kmod_ioctl(fs, CTK_IOC_PSWAP_TWO, &two);
}

static uint64_t kmod_free_pages(struct ctu_fs *fs)
{
	struct ctk_ioc_info info = {0};

	kmod_ioctl(fs, CTK_IOC_INFO, &info);
	return info.free_pages;
}

/* A process does not die inside an ioctl. */
static void kmod_settle(struct ctu_fs *fs)
{
	(void)fs;
}

static int kmod_check(struct ctu_fs *fs, const char **why)
{
	*why = fs->image->why.text;
	return kmod_ioctl(fs, CTK_IOC_CHECK, &fs->image->why);
}

static const struct backend kmod = {
	.attach = kmod_attach,
	.resolve = kmod_resolve,
	.back = kmod_back,
	.release = kmod_release,
	.pswap = kmod_pswap,
	.free_pages = kmod_free_pages,
	.settle = kmod_settle,
	.check = kmod_check,
};

void kmod_take_over(struct ctu_fs *fs)
{
	fs->backend = &kmod;
	fs->window = fs->image->window;
	fs->metadata_window = fs->image->metadata_window;
}

int kmod_wait_for_device(const char *path, struct ctu_error *error)
{
	for (int attempt = 0; attempt < CLAIM_ATTEMPTS; attempt++) {
		int fd = open(path, O_RDONLY | O_EXCL | O_CLOEXEC);

		if (fd >= 0) {
			close(fd);
			return 0;
		}
		if (errno != EBUSY)
			return image_fail(error, "cannot open the device");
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
		err = mount_fail(error, -ENODEV,
				 "the device is not persistent memory with synchronous DAX");
	else if (image->module_fd < 0)
		err = image_fail(error, "the ctk module cannot attach the device");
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

	image->medium = MEDIUM_DAX;
	image->size = info.pages * CTK_PAGE;
	image->window_size = info.virtual_size / 2;
	image->window = kmod_map_part(image, image->window_size, image->window_size,
				      PROT_READ | PROT_WRITE);
	if (!image->window && errno == ENOMEM)
		return mount_fail(error, -ENOMEM,
				  "the process has no %" PRIu64
				  " GiB of free addresses for the device",
				  image->window_size >> 30);
	if (image->window)
		image->metadata_window =
			kmod_map_part(image, 0, CTU_METADATA_END, PROT_READ | PROT_WRITE);
	if (image->metadata_window)
		image->memory = kmod_map_part(image, info.virtual_size, image->size, PROT_READ);
	return image->memory ? 0 : image_fail(error, "cannot map the device");
}

off_t kmod_following_offset(const struct image *image, uint64_t addr)
{
	return (off_t)(4 * image->window_size + addr);
}

void kmod_close(struct image *image)
{
	if (image->window)
		munmap(image->window, image->window_size);
	if (image->metadata_window)
		munmap(image->metadata_window, CTU_METADATA_END);
	if (image->module_fd >= 0)
		close(image->module_fd);
}
