/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* What the module's source files share. */
#ifndef CTK_MODULE_H
#define CTK_MODULE_H

#include <linux/dax.h>
#include <linux/fs.h>
#include <linux/mutex.h>
#include <linux/notifier.h>

#include "../ctk/ctk.h"
#include "compat.h"
#include "ctk_ioctl.h"

/* What media.c keeps of a device. */
struct ctk_media {
	struct list_head link;
	const u8 *memory;
	u64 size;
	struct badblocks *list; /* that of a PM block device's disk; or NULL */
	u64 first_sector;
	struct notifier_block machine_checks;

	/* The rest is under the device's lock. */
	unsigned int list_version;
	bool stopped; /* nothing is stored to the device by ctk */
	bool failed;  /* an access has, since the lock was taken */
	bool may_go_on;
	u64 failed_page;
};

/* A PM device with ctFS on it. */
struct ctk_device {
	struct list_head link; /* these two are under the lock of the list of devices */
	unsigned int users;

	dev_t dev;
	bdev_claim_t *claim; /* these two are of a block device */
	struct dax_device *dax;
	struct file *devdax; /* and these two of devdax */
	struct dev_pagemap *pagemap;
	unsigned long first_frame;
	/* Every descriptor has this inode, so one call reaches the mappings of every process. */
	struct inode *inode;
	struct page *zeros; /* what holes are mapped to, read-only */

	/*
	 * Serialises ctk, and keeps faults from mapping a page while its entry changes. It nests
	 * inside a process's mmap lock, so user memory is never touched under it.
	 */
	struct mutex lock;
	int dax_read_id;
	struct ctk ctk;
	struct ctk_media media;
	struct list_head followers;
	bool zeros_mapped; /* ever */
	u64 small_mappings, huge_mappings;
};

/* device.c */

/* A file for the device that @pm has open. Sets *@why if the image is refused. */
struct file *ctk_device_open(struct file *pm, const char **why);
/* Gives -ENXIO, and no lock, once the PM has been taken away. */
int ctk_device_lock(struct ctk_device *device);
void ctk_device_unlock(struct ctk_device *device);

/* devdax.c */

static inline bool is_devdax(const struct file *file)
{
	return S_ISCHR(file_inode(file)->i_mode) && IS_DAX(file_inode(file));
}

/* Sets the first frame, and returns the device's pages. Let go of it even after an error. */
long ctk_devdax_hold(struct ctk_device *device, struct file *file);
void ctk_devdax_let_go(struct ctk_device *device);

/* ioctl.c */

long ctk_control_ioctl(struct file *file, unsigned int command, unsigned long argument);
long ctk_device_ioctl(struct file *file, unsigned int command, unsigned long argument);

/* mapping.c. The first three need the device's lock. */

/* Takes a valid range out of every process's page table. */
void ctk_unmap(struct ctk_device *device, u64 addr, u64 pages);
/* After a pswap: moves the mappings that follow. */
void ctk_follow(struct ctk_device *device, u64 a, u64 b, u64 pages);
/* ctk_back(), after which no process still sees zeros in place of a new page. */
int ctk_back_visibly(struct ctk_device *device, u64 addr, u64 pages, unsigned int flags);
/* Maps a backed range in this process, which has it at @mapped_at. Best effort; takes the lock. */
void ctk_prefault(struct ctk_device *device, u64 addr, u64 pages, unsigned long mapped_at);
int ctk_mmap(struct file *file, struct vm_area_struct *vma);

/* media.c. All but the first three need the device's lock. */

/* fs_dax_get_by_bdev(), as the one to be told of memory failures. */
struct dax_device *ctk_media_get_dax(struct ctk_device *device, struct block_device *bdev,
				     u64 *start);
/* Comes before ctk touches the device. */
void ctk_media_start(struct ctk_device *device, u64 pages);
/* Undoes both, as far as they got. */
void ctk_media_end(struct ctk_device *device);
void ctk_media_read_list(struct ctk_device *device);
void ctk_media_retire(struct ctk_device *device, u64 page);
/* Retires the page of an access that has failed. */
void ctk_media_settle(struct ctk_device *device);
/* The same after a call that has stopped the device. Says whether that can be made again. */
bool ctk_media_go_on(struct ctk_device *device);
/* Whether @offset of the device's file must raise SIGBUS. */
bool ctk_media_refuses(const struct ctk_device *device, u64 offset);

/* The result of a @call that changes the PPT, or -EIO. */
#define CTK_CHANGE(device, call)                                                                   \
	({                                                                                         \
		s64 result_ = 0;                                                                   \
                                                                                                   \
		while (!(device)->media.stopped) {                                                 \
			result_ = (call);                                                          \
			if (!(device)->media.stopped || !ctk_media_go_on(device))                  \
				break;                                                             \
		}                                                                                  \
		(device)->media.stopped ? -EIO : result_;                                          \
	})

/* populate.c */

/*
 * Maps at @at what is backed of @len bytes at @addr, with small entries. It needs the device's lock
 * and a @vma that stays, and the process must have no huge mapping there. Best effort.
 */
void ctk_populate(struct ctk_device *device, struct vm_area_struct *vma, unsigned long at, u64 addr,
		  u64 len);

#endif
