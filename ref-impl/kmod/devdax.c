// SPDX-License-Identifier: MIT OR GPL-2.0-only
/*
 * Finding the memory of a devdax device, such as /dev/dax0.0, and keeping it.
 *
 * Its driver offers modules no dax_direct_access(), and keeps its ranges in a private structure.
 * So we ask as a program would: we map the device into the caller for a moment, and see which page
 * comes first. That page's dev_pagemap is public, and says where the device ends.
 *
 * The driver cannot let go of the memory while anyone holds the dev_pagemap. An unbind then waits,
 * and so does all that needs one: resizing the device, or making system RAM of it.
 */
#include <linux/memremap.h>
#include <linux/mman.h>
#include <linux/sizes.h>

#include "module.h"

/* A mapping must be a multiple of the device's alignment, and may be longer than the device. */
#define LARGEST_ALIGNMENT SZ_1G

static struct dev_pagemap *devdax_hold_page_at(struct file *file, unsigned long at,
					       unsigned long *frame)
{
	/* An unbind waits for this lock before it takes the description of the pages away. */
	int id = dax_read_lock();
	struct dev_pagemap *pagemap = NULL;
	struct page *page;

	if (get_user_pages_fast(at, 1, FOLL_WRITE, &page) == 1) {
		*frame = page_to_pfn(page);
		/* Another thread may have mapped something else there meanwhile. */
		if (page_folio(page)->mapping == file->f_mapping)
			pagemap = hold_pagemap(*frame);
		put_page(page);
	}
	dax_read_unlock(id);
	return pagemap;
}

long ctk_devdax_hold(struct ctk_device *device, struct file *file)
{
	unsigned long at =
		vm_mmap(file, 0, LARGEST_ALIGNMENT, PROT_READ | PROT_WRITE, MAP_SHARED, 0);

	if (IS_ERR_VALUE(at))
		return (long)at;
	device->pagemap = devdax_hold_page_at(file, at, &device->first_frame);
	vm_munmap(at, LARGEST_ALIGNMENT);
	if (!device->pagemap)
		return -ENXIO;
	if (device->pagemap->type != MEMORY_DEVICE_GENERIC || device->pagemap->nr_range != 1)
		return -ENODEV;

	device->devdax = get_file(file);
	return PHYS_PFN(device->pagemap->range.end) + 1 - device->first_frame;
}

void ctk_devdax_let_go(struct ctk_device *device)
{
	put_dev_pagemap(device->pagemap);
	if (device->devdax)
		fput(device->devdax);
}
