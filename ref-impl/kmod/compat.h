/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * What differs between kernels, from Linux 6.1 on. Each choice goes by what the kernel's headers
 * hold, and Kbuild looks for the HAVE_ names there. The releases named are mainline's.
 */
#ifndef CTK_COMPAT_H
#define CTK_COMPAT_H

#include <linux/blkdev.h>
#include <linux/dax.h>
#include <linux/file.h>
#include <linux/mm.h>

#if !defined(CONFIG_X86_64) || !defined(CONFIG_FS_DAX)
#error "The ctk module needs a kernel with CONFIG_X86_64 and CONFIG_FS_DAX"
#endif

/* Claiming a block device, for reading and writing. */

#if defined(HAVE_BDEV_FILE) /* 6.9 */

typedef struct file bdev_claim_t;
#define bdev_claim(dev, holder)                                                                    \
	bdev_file_open_by_dev(dev, BLK_OPEN_READ | BLK_OPEN_WRITE, holder, NULL)
#define bdev_claimed(claim) file_bdev(claim)
#define bdev_unclaim(claim) bdev_fput(claim)

#elif defined(HAVE_BDEV_HANDLE) /* 6.7 */

typedef struct bdev_handle bdev_claim_t;
#define bdev_claim(dev, holder) bdev_open_by_dev(dev, BLK_OPEN_READ | BLK_OPEN_WRITE, holder, NULL)
#define bdev_claimed(claim) ((claim)->bdev)
#define bdev_unclaim(claim) bdev_release(claim)

#elif defined(BLK_OPEN_READ) /* 6.5 */

typedef struct block_device bdev_claim_t;
#define bdev_claim(dev, holder) blkdev_get_by_dev(dev, BLK_OPEN_READ | BLK_OPEN_WRITE, holder, NULL)
#define bdev_claimed(claim) (claim)
#define bdev_unclaim(claim) blkdev_put(claim, (claim)->bd_holder)

#else

typedef struct block_device bdev_claim_t;
#define BDEV_CLAIM_MODE (FMODE_READ | FMODE_WRITE | FMODE_EXCL)
#define bdev_claim(dev, holder) blkdev_get_by_dev(dev, BDEV_CLAIM_MODE, holder)
#define bdev_claimed(claim) (claim)
#define bdev_unclaim(claim) blkdev_put(claim, BDEV_CLAIM_MODE)

#endif

/* The size of a fault. */

#ifdef PMD_ORDER /* 6.6 */
typedef unsigned int fault_size_t;
#define FAULT_SIZE_SMALL 0
#define FAULT_SIZE_HUGE PMD_ORDER
#else
typedef enum page_entry_size fault_size_t;
#define FAULT_SIZE_SMALL PE_SIZE_PTE
#define FAULT_SIZE_HUGE PE_SIZE_PMD
#endif

#ifndef HAVE_VM_FLAGS_MOD /* 6.3 */
static inline void vm_flags_mod(struct vm_area_struct *vma, vm_flags_t set, vm_flags_t clear)
{
	vma->vm_flags = (vma->vm_flags | set) & ~clear;
}
#endif

/*
 * Huge entries. Ours hold no reference to their page, and the kernel must know that when it splits
 * or removes one. Up to 6.14 that is so of a DAX file's entries, so the module's file passes for
 * one. From 6.15 DAX counts its references, and the kernel would drop one that was never taken.
 * There the file is an ordinary one, and its entries are marked special, as a driver's are.
 *
 * fork copies a special huge entry that it has read without a lock, and so could give the child a
 * page that a pswap has just taken away. VM_WIPEONFORK makes it copy none: the child faults.
 */

#ifdef HAVE_COUNTED_DAX /* 6.15 */
#define HUGE_INODE_FLAGS 0
#define HUGE_VM_FLAGS (VM_HUGEPAGE | VM_WIPEONFORK)
#define HUGE_PFN_FLAGS 0
#else
#define HUGE_INODE_FLAGS S_DAX
#define HUGE_VM_FLAGS VM_HUGEPAGE
#define HUGE_PFN_FLAGS (PFN_DEV | PFN_MAP)
#endif

/* Frames, which are plain numbers from 6.17. */

#if __has_include(<linux/pfn_t.h>)
#include <linux/pfn_t.h>
typedef pfn_t flagged_frame_t;
#define frame_with_flags(frame, flags) __pfn_to_pfn_t(frame, flags)
#define frame_without_flags(flagged) pfn_t_to_pfn(flagged)
#else
typedef unsigned long flagged_frame_t;
#define frame_with_flags(frame, flags) (frame)
#define frame_without_flags(flagged) (flagged)
#endif

#ifdef HAVE_PAGEMAP_OF_FRAME
#define hold_pagemap(frame) get_dev_pagemap(frame)
#else
#define hold_pagemap(frame) get_dev_pagemap(frame, NULL)
#endif

/* dax_direct_access(), for reading and writing. */
static inline long dax_access(struct dax_device *dax, pgoff_t first, long pages, void **memory,
			      unsigned long *frame)
{
	flagged_frame_t flagged;
	long found = dax_direct_access(dax, first, pages, DAX_ACCESS, memory, &flagged);

	if (found > 0)
		*frame = frame_without_flags(flagged);
	return found;
}

static inline vm_fault_t insert_huge_frame(struct vm_fault *fault, unsigned long frame, bool write)
{
	if (!IS_ENABLED(CONFIG_TRANSPARENT_HUGEPAGE))
		return VM_FAULT_FALLBACK;
	return vmf_insert_pfn_pmd(fault, frame_with_flags(frame, HUGE_PFN_FLAGS), write);
}

/* The entry is special, so a store to it makes the kernel copy the page. */
static inline vm_fault_t insert_private_frame(struct vm_fault *fault, unsigned long frame)
{
	return vmf_insert_mixed(fault->vma, fault->address & PAGE_MASK, frame_with_flags(frame, 0));
}

/*
 * Makes a new anonymous inode fit to be mapped. A program may run code from a file of ctFS, which
 * later kernels forbid on a pseudo file system, and do not expect of an inode that has no type.
 */
static inline void inode_prepare_for_mapping(struct inode *inode)
{
	inode->i_flags |= HUGE_INODE_FLAGS;
	inode->i_sb->s_iflags &= ~SB_I_NOEXEC;
#ifdef S_ANON_INODE
	inode->i_flags &= ~S_ANON_INODE;
	inode->i_mode |= S_IFREG;
#endif
}

#endif
