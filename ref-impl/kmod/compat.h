/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* What differs between Linux 6.1 and 6.12. The module is tested on those two only. */
#ifndef CTK_COMPAT_H
#define CTK_COMPAT_H

#include <linux/blkdev.h>
#include <linux/file.h>
#include <linux/mm.h>
#include <linux/version.h>

#if LINUX_VERSION_CODE >= KERNEL_VERSION(6, 9, 0)

typedef struct file bdev_claim_t;
typedef unsigned int fault_size_t;
#define FAULT_SIZE_SMALL 0
#define FAULT_SIZE_HUGE PMD_ORDER

static inline bdev_claim_t *bdev_claim(dev_t dev, void *holder)
{
	return bdev_file_open_by_dev(dev, BLK_OPEN_READ | BLK_OPEN_WRITE, holder, NULL);
}

static inline struct block_device *bdev_claimed(bdev_claim_t *claim)
{
	return file_bdev(claim);
}

static inline void bdev_unclaim(bdev_claim_t *claim)
{
	bdev_fput(claim);
}

#elif LINUX_VERSION_CODE < KERNEL_VERSION(6, 3, 0)

typedef struct block_device bdev_claim_t;
typedef enum page_entry_size fault_size_t;
#define FAULT_SIZE_SMALL PE_SIZE_PTE
#define FAULT_SIZE_HUGE PE_SIZE_PMD
#define BDEV_CLAIM_MODE (FMODE_READ | FMODE_WRITE | FMODE_EXCL)

static inline bdev_claim_t *bdev_claim(dev_t dev, void *holder)
{
	return blkdev_get_by_dev(dev, BDEV_CLAIM_MODE, holder);
}

static inline struct block_device *bdev_claimed(bdev_claim_t *claim)
{
	return claim;
}

static inline void bdev_unclaim(bdev_claim_t *claim)
{
	blkdev_put(claim, BDEV_CLAIM_MODE);
}

static inline void vm_flags_mod(struct vm_area_struct *vma, vm_flags_t set, vm_flags_t clear)
{
	vma->vm_flags = (vma->vm_flags | set) & ~clear;
}

#else
#error "The ctk module does not support Linux 6.3 to 6.8"
#endif

#endif
