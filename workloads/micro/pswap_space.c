// SPDX-License-Identifier: MIT
/* ctk in this process on a file or devdax, or in the kernel on a device. */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "kmod/ctk_ioctl.h"
#include "pswap.h"

#define FORMAT_SIZE (3 * CTK_PAGE) /* all that ctk_format() touches */

static const uint8_t uuid[CTK_UUID_SIZE] = {1};

static bool space_failed(const char *what, int err)
{
	complain("%s: %s", what, strerror(err));
	return false;
}

bool space_open_embedded(struct space *space, const char *place, uint64_t size)
{
	int err;

	*space = (struct space){.module_fd = -1,
				.file = is_device(place) ? scratch_map_device(place, size)
							 : scratch_map(place, size, false)};
	space->dax = space->file.dax;
	err = ctk_format(space->file.data, size, uuid);
	if (!err)
		err = ctk_open(&space->ctk, space->file.data, size);
	if (err)
		return space_failed("cannot format the image", -err);
	space->ctk.state = scratch_memory(ctk_state_size(&space->ctk));
	if (!space->ctk.state)
		return false;
	err = ctk_recover(&space->ctk);
	return !err || space_failed("cannot open the image", -err);
}

static bool block_format(const char *device, uint64_t size)
{
	void *start = scratch_memory(FORMAT_SIZE);
	int fd = start ? open(device, O_RDWR | O_EXCL) : -1; /* It refuses one that is in use. */
	bool written = fd >= 0 && lseek(fd, 0, SEEK_END) >= (off_t)size &&
		       !ctk_format(start, size, uuid) &&
		       pwrite(fd, start, FORMAT_SIZE, 0) == FORMAT_SIZE && !fsync(fd);

	if (fd >= 0)
		close(fd);
	return written;
}

/* Returns the device's descriptor, or -1. */
static int device_format(const char *device, uint64_t size)
{
	struct stat status;
	bool written = !stat(device, &status) && S_ISCHR(status.st_mode)
			       ? !ctk_format(scratch_map_device(device, size).data, size, uuid)
			       : block_format(device, size);

	return written ? open(device, O_RDWR) : -1;
}

bool space_open_kmod(struct space *space, const char *device, uint64_t size)
{
	int control = open(CTK_CONTROL_PATH, O_RDWR);
	struct ctk_ioc_attach attach = {0};
	struct ctk_ioc_info info;
	void *image;
	int err;

	if (control < 0)
		return space_failed("cannot open " CTK_CONTROL_PATH, errno);
	require_device(device);
	attach.fd = device_format(device, size);
	if (attach.fd < 0) {
		complain("cannot format %s: it is in use, too small or not writable", device);
		return false;
	}
	/* The module attaches only a device with DAX. */
	*space = (struct space){.module_fd = ioctl(control, CTK_IOC_ATTACH, &attach), .dax = true};
	if (space->module_fd < 0 || ioctl(space->module_fd, CTK_IOC_INFO, &info))
		return space_failed("cannot attach the device", errno);
	space->window = mmap(NULL, info.virtual_size, PROT_READ | PROT_WRITE, MAP_SHARED,
			     space->module_fd, 0);
	image = mmap(NULL, size, PROT_READ, MAP_SHARED, space->module_fd, (off_t)info.virtual_size);
	if (space->window == MAP_FAILED || image == MAP_FAILED)
		return space_failed("cannot map the device", errno);
	err = ctk_open(&space->ctk, image, size);
	return !err || space_failed("cannot open the image", -err);
}

bool space_back(struct space *space, uint64_t addr, uint64_t pages)
{
	struct ctk_ioc_range range = {.addr = addr, .pages = pages};
	int err;

	if (space->module_fd < 0)
		err = -ctk_back(&space->ctk, addr, pages, 0);
	else
		err = ioctl(space->module_fd, CTK_IOC_BACK, &range) ? errno : 0;
	return !err || space_failed("cannot back a range", err);
}

int64_t space_pswap(struct space *space, uint64_t a, uint64_t b, uint64_t pages, uint64_t flag)
{
	struct ctk_ioc_pswap swap = {.a = a, .b = b, .pages = pages, .flag = flag};

	if (space->module_fd < 0)
		return ctk_pswap(&space->ctk, a, b, pages, flag, 0);
	return ioctl(space->module_fd, CTK_IOC_PSWAP, &swap) ? -errno : (int64_t)swap.pairs;
}

const uint64_t *space_peek(const struct space *space, uint64_t addr)
{
	uint64_t len = sizeof(uint64_t);

	return ctk_resolve(&space->ctk, addr, &len);
}

volatile uint64_t *space_word(const struct space *space, uint64_t addr)
{
	return space->window ? (uint64_t *)(space->window + addr)
			     : (uint64_t *)space_peek(space, addr);
}
