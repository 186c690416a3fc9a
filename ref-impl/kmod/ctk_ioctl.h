/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * The interface of the ctk module.
 *
 * CTK_IOC_ATTACH on /dev/ctk gives a descriptor for one PM device, and all else is done on that.
 * It can be mapped with MAP_SHARED, and the last two of these ranges also with MAP_PRIVATE:
 *
 *   [0, virtual_size)                         ctFS's virtual range
 *   [virtual_size, virtual_size + its pages)  the image as it lies, read-only, for reading the PPT
 *   [2 * virtual_size, 3 * virtual_size)      the virtual range again, for mappings that follow
 *   [CTK_NOWHERE, ...)                        nothing: each access raises SIGBUS
 *
 * When a pswap moves the page at which such a mapping began, the whole mapping moves as far. So it
 * stays on a file that goes to another partition.
 *
 * In the virtual range a hole reads as zeros and takes no space. A store to one backs it with a
 * zeroed page, or raises SIGBUS if the device is full. Any access to a bad page raises SIGBUS.
 * Once a page of the PPT or its log has failed, the calls that change the PPT give EIO.
 *
 * Addresses are offsets into the virtual range. Flags, and what each call means and refuses, are
 * those of ctk/ctk.h. A reserved field or an unknown flag that is not 0 gives EINVAL.
 */
#ifndef CTK_IOCTL_H
#define CTK_IOCTL_H

#include <linux/ioctl.h>
#include <linux/types.h>

#define CTK_CONTROL_PATH "/dev/ctk"
#define CTK_NOWHERE (1LL << 60)

/* Why an image was refused, in words; or empty. */
struct ctk_ioc_why {
	char text[96];
};

struct ctk_ioc_attach {
	__s32 fd; /* a block device with DAX, or devdax, open for reading and writing */
	__u32 reserved;
	struct ctk_ioc_why why; /* out */
};

struct ctk_ioc_info {
	__u64 pages;
	__u64 free_pages;
	__u64 virtual_size;
	__u64 small_mappings; /* faults in the virtual range since attach, by their entry */
	__u64 huge_mappings;
	__u64 reserved[3];
};

struct ctk_ioc_range {
	__u64 addr;
	__u64 pages;
	__u32 flags;
	__u32 reserved;
	/* CTK_IOC_BACK: where the caller has @addr mapped, to have the range prefaulted; or 0. */
	__u64 mapped_at;
};

struct ctk_ioc_pswap {
	__u64 a;
	__u64 b;
	__u64 pages;
	__u64 flag; /* the address of a word, or CTK_NO_FLAG */
	__u32 flags;
	__u32 reserved;
	__u64 pairs; /* out: pairs of entries exchanged */
};

/* A second pair of ranges, to be exchanged together with the first. */
struct ctk_ioc_pswap_two {
	struct ctk_ioc_pswap first;
	__u64 a;
	__u64 b;
	__u64 pages;
};

#define CTK_IOC_TYPE 0xc7

/*
 * Returns a new descriptor, with close-on-exec. The first for a device claims it (EBUSY if it is
 * mounted) and recovers ctk; it is let go with the last descriptor and mapping. ENOTBLK, ENODEV
 * and EROFS mean no block device, no synchronous DAX and a read-only device, and EIO one whose
 * PPT has a bad page. The errors of ctk_open() and ctk_recover() come with a why.
 *
 * Of devdax, ENODEV means that it lies in several ranges. Linux has no way to claim one. Instead
 * the module keeps the open file that first attached it, and so that file's locks. Give it an OFD
 * lock for reading on CTK_DEVDAX_LOCK_BYTE, by which mkfs and the embedded back end know to keep
 * off.
 */
#define CTK_DEVDAX_LOCK_BYTE (1LL << 62)
#define CTK_IOC_ATTACH _IOWR(CTK_IOC_TYPE, 1, struct ctk_ioc_attach)

#define CTK_IOC_INFO _IOR(CTK_IOC_TYPE, 2, struct ctk_ioc_info)
#define CTK_IOC_BACK _IOW(CTK_IOC_TYPE, 3, struct ctk_ioc_range)
/* Once either of these has begun to change the PPT, no process's mapping leads to an old page. */
#define CTK_IOC_RELEASE _IOW(CTK_IOC_TYPE, 4, struct ctk_ioc_range)
#define CTK_IOC_PSWAP _IOWR(CTK_IOC_TYPE, 5, struct ctk_ioc_pswap)
#define CTK_IOC_CHECK _IOR(CTK_IOC_TYPE, 6, struct ctk_ioc_why)
#define CTK_IOC_PSWAP_TWO _IOWR(CTK_IOC_TYPE, 7, struct ctk_ioc_pswap_two)
/* Tells of a bad page, by its offset in the image. It is then neither mapped nor handed out. */
#define CTK_IOC_RETIRE _IOW(CTK_IOC_TYPE, 8, __u64)

#endif
