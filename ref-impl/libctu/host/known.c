// SPDX-License-Identifier: MIT
/*
 * The bad pages that Linux knows of. It lists those of a PM block device in sysfs, and those of
 * devdax with the region that the device is cut from. Of a file it lists none. But where it knows
 * of any bad memory that the file might lie in, mapping each page tells, as it refuses a bad one.
 */
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "media.h"

#define SECTOR 512ULL

int known_add(struct image *image, uint64_t offset)
{
	struct ctk *known = &image->known;

	if (!known->bad) {
		known->pages = image->size / CTK_PAGE;
		known->bad = calloc(1, ctk_bad_size(known->pages));
	}
	if (!known->bad)
		return -ENOMEM;
	ctk_retire(known, offset);
	return 0;
}

bool known_is_hole(const struct image *image, uint64_t offset)
{
	off_t data;

	if (image_is_device(image) || image->status.st_blocks * SECTOR >= image->size)
		return false;
	data = lseek(image->fd, (off_t)offset, SEEK_DATA);
	return data < 0 ? errno == ENXIO : (uint64_t)data >= offset + CTK_PAGE;
}

void known_retire(const struct image *image, struct ctu_fs *fs)
{
	for (uint64_t page = known_from(image, 0); page < image->size;
	     page = known_from(image, page + CTK_PAGE))
		fs->backend->retire(fs, page);
}

/* A file of sysfs has at most a page. */
struct text {
	char bytes[CTK_PAGE + 1];
};

static bool text_read(struct text *text, const char *path)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	ssize_t len = fd < 0 ? -1 : read(fd, text->bytes, CTK_PAGE);

	if (fd >= 0)
		close(fd);
	text->bytes[len > 0 ? len : 0] = '\0';
	return len > 0;
}

static bool text_of_device(struct text *text, const char *kind, dev_t device, const char *name)
{
	char path[80];

	(void)snprintf(path, sizeof(path), "/sys/dev/%s/%u:%u/%s", kind, major(device),
		       minor(device), name);
	return text_read(text, path);
}

/* Lines of a first sector and a count, and the byte at which the device starts among those. */
struct list {
	struct text text;
	uint64_t start;
};

/* A partition has the list of its disk. */
static bool list_of_block_device(struct list *list, dev_t device)
{
	bool partition = text_of_device(&list->text, "block", device, "start");

	list->start = SECTOR * strtoull(list->text.bytes, NULL, 10);
	return text_of_device(&list->text, "block", device,
			      partition ? "../badblocks" : "badblocks");
}

/* Only root may read the addresses. */
static bool list_of_devdax(struct list *list, dev_t device)
{
	struct text own, region;

	if (!text_of_device(&list->text, "char", device, "../../badblocks") ||
	    !text_of_device(&own, "char", device, "resource") ||
	    !text_of_device(&region, "char", device, "../../resource"))
		return false;
	list->start = strtoull(own.bytes, NULL, 0) - strtoull(region.bytes, NULL, 0);
	return true;
}

static int known_add_list(struct image *image, const struct list *list)
{
	const char *line = list->text.bytes;
	int err = 0;

	for (; !err && strchr(line, '\n'); line = strchr(line, '\n') + 1) {
		char *rest;
		uint64_t first = SECTOR * strtoull(line, &rest, 10);
		uint64_t end =
			min64(first + SECTOR * strtoull(rest, NULL, 10), list->start + image->size);

		for (uint64_t at = max64(first, list->start); !err && at < end; at += SECTOR)
			err = known_add(image, at - list->start);
	}
	return err;
}

static bool file_may_be_hit(const struct image *image)
{
	static const char field[] = "HardwareCorrupted:";
	const char *found;
	struct list list;

	if (major(image->status.st_dev))
		return list_of_block_device(&list, image->status.st_dev);
	found = text_read(&list.text, "/proc/meminfo") ? strstr(list.text.bytes, field) : NULL;
	return found && strtoull(found + strlen(field), NULL, 10);
}

static int known_probe_file(struct image *image)
{
	uint64_t size = align_down(image->size, CTK_PAGE);
	char *memory = size ? mmap(NULL, size, PROT_READ, MAP_SHARED, image->fd, 0) : MAP_FAILED;
	int err = 0;

	if (memory == MAP_FAILED)
		return 0; /* The mapping that follows says why. */
	for (uint64_t at = 0, end; !err && at < size; at = end) {
		char byte;

		end = min64(at + CTK_HUGE_PAGE, size);
		if (madvise(memory + at, end - at, ADVICE_POPULATE_READ) == 0)
			continue;
		for (; !err && at < end; at += CTK_PAGE)
			err = known_is_hole(image, at) || pm_try_read(&byte, memory + at, 1)
				      ? 0
				      : known_add(image, at);
	}
	munmap(memory, size);
	return err;
}

int known_ask_kernel(struct image *image, struct ctu_error *error)
{
	dev_t device = image->status.st_rdev;
	struct list list;
	int err = 0;

	if (!image_is_device(image))
		err = file_may_be_hit(image) ? known_probe_file(image) : 0;
	else if ((image->dax_alignment ? list_of_devdax : list_of_block_device)(&list, device))
		err = known_add_list(image, &list);
	return err ? mount_refuse(error, err, "") : 0;
}
