// SPDX-License-Identifier: MIT OR GPL-2.0-only
/*
 * A process's page table as a cache of the PPT. Faults fill it, and an entry is taken out of every
 * process before the PPT changes under it. Both happen under the device's lock.
 */
#include <linux/refcount.h>
#include <linux/sched/signal.h>
#include <linux/sizes.h>
#include <linux/slab.h>

#include "module.h"

#define FAULT_AROUND SZ_256K

/* A mapping that follows its pages. The parts that it is split into, and their copies, share it. */
struct follower {
	struct list_head link; /* this and the address are under the device's lock */
	u64 addr;
	u64 offset; /* in the file, for good */
	u64 len;
	refcount_t users;
};

static void unmap_offsets(struct ctk_device *device, u64 offset, u64 len)
{
	/* A length of 0 would mean all the rest. A private mapping keeps the pages that it has
	 * copied. */
	if (len)
		unmap_mapping_range(device->inode->i_mapping, offset, len, 0);
}

void ctk_unmap(struct ctk_device *device, u64 addr, u64 pages)
{
	const struct follower *follower;

	unmap_offsets(device, addr, pages * CTK_PAGE);
	list_for_each_entry(follower, &device->followers, link) {
		u64 start = max64(addr, follower->addr);
		u64 end = min64(addr + pages * CTK_PAGE, follower->addr + follower->len);

		if (start < end)
			unmap_offsets(device, follower->offset + (start - follower->addr),
				      end - start);
	}
}

void ctk_follow(struct ctk_device *device, u64 a, u64 b, u64 pages)
{
	struct follower *follower;

	list_for_each_entry(follower, &device->followers, link) {
		if (follower->addr - a < pages * CTK_PAGE)
			follower->addr += b - a;
		else if (follower->addr - b < pages * CTK_PAGE)
			follower->addr += a - b;
		else
			continue;
		/* It may reach past what was swapped. */
		unmap_offsets(device, follower->offset, follower->len);
	}
}

int ctk_back_visibly(struct ctk_device *device, u64 addr, u64 pages, unsigned int flags)
{
	u64 end = addr + pages * CTK_PAGE;

	for (u64 at = addr, run; device->zeros_mapped && at < end; at += run) {
		run = end - at;
		if (!ctk_resolve(&device->ctk, at, &run))
			ctk_unmap(device, at, run / CTK_PAGE);
	}
	return CTK_CHANGE(device, ctk_back(&device->ctk, addr, pages, flags));
}

static bool is_image_view(const struct ctk_device *device, u64 offset)
{
	return offset >= device->ctk.virtual_size;
}

/* The first frame behind @size bytes at @offset of the file, if they are one good page; or 0. */
static unsigned long mapping_frame(const struct ctk_device *device, u64 offset, u64 size)
{
	const struct ctk *ctk = &device->ctk;
	u64 physical = offset - ctk->virtual_size;
	unsigned long frame;

	if (!is_image_view(device, offset)) {
		u64 run = 1;
		const u8 *memory = ctk_resolve(ctk, offset, &run);

		if (!memory || (size > CTK_PAGE && !ctk_is_huge(ctk, offset)))
			return 0;
		physical = memory - ctk->image;
	}
	if (physical / CTK_PAGE + size / CTK_PAGE > ctk->pages ||
	    (ctk_has_bad(ctk) && ctk_find_bad(ctk, physical, physical + size) < physical + size))
		return 0;
	frame = device->first_frame + physical / CTK_PAGE;
	return frame % (size / CTK_PAGE) ? 0 : frame;
}

/* Another thread may have filled the PMD entry while this one waited for the lock. */
static bool fault_has_huge_mapping(const struct vm_fault *fault)
{
	return pmd_leaf(READ_ONCE(*fault->pmd));
}

static vm_fault_t fault_huge(struct ctk_device *device, struct vm_fault *fault, u64 offset)
{
	struct vm_area_struct *vma = fault->vma;
	unsigned long start = fault->address & PMD_MASK;
	unsigned long frame;

	if (start < vma->vm_start || start + PMD_SIZE > vma->vm_end ||
	    (fault->address ^ offset) & ~PMD_MASK & PAGE_MASK)
		return VM_FAULT_FALLBACK;
	if (!pmd_none(READ_ONCE(*fault->pmd)) && !fault_has_huge_mapping(fault))
		return VM_FAULT_FALLBACK;

	frame = mapping_frame(device, offset & PMD_MASK, PMD_SIZE);
	if (!frame)
		return VM_FAULT_FALLBACK;
	device->huge_mappings += !is_image_view(device, offset);
	return insert_huge_frame(fault, frame, vma->vm_flags & VM_WRITE);
}

/*
 * Maps the neighbours too. A range that has had small mappings keeps its page table, and gets no
 * huge one again, so of a huge page that means all.
 */
static void fault_around(struct ctk_device *device, const struct vm_fault *fault, u64 offset)
{
	struct vm_area_struct *vma = fault->vma;
	unsigned long span = ctk_is_huge(&device->ctk, offset) ? PMD_SIZE : FAULT_AROUND;
	unsigned long here = fault->address & PAGE_MASK;
	unsigned long start = max(vma->vm_start, ALIGN_DOWN(here, span));
	unsigned long end = min(vma->vm_end, ALIGN_DOWN(here, span) + span);

	ctk_populate(device, vma, start, offset - (here - start), end - start);
}

static vm_fault_t fault_small(struct ctk_device *device, struct vm_fault *fault, u64 offset)
{
	struct vm_area_struct *vma = fault->vma;
	vm_flags_t access = vma->vm_flags;
	unsigned long frame = mapping_frame(device, offset, PAGE_SIZE);

	if (fault_has_huge_mapping(fault))
		return VM_FAULT_NOPAGE;

	/* After a load that has failed, what looks like a hole need not be one. */
	if (!frame && !is_image_view(device, offset) && !device->media.failed) {
		if (!(fault->flags & FAULT_FLAG_WRITE)) {
			device->zeros_mapped = true;
			frame = page_to_pfn(device->zeros);
			access &= ~VM_WRITE;
		} else if (!ctk_back_visibly(device, offset, 1, CTK_ZERO)) {
			frame = mapping_frame(device, offset, PAGE_SIZE);
		}
	}
	if (!frame)
		return VM_FAULT_SIGBUS;

	if (!is_image_view(device, offset))
		fault_around(device, fault, offset);
	device->small_mappings += !is_image_view(device, offset);
	return vmf_insert_pfn_prot(vma, fault->address & PAGE_MASK, frame,
				   vm_get_page_prot(access));
}

/*
 * A private mapping gets the page read-only, whatever the access. A store then faults again, and
 * the kernel copies the page itself, as it does for DAX.
 */
static vm_fault_t fault_private(struct ctk_device *device, struct vm_fault *fault, u64 offset)
{
	unsigned long frame = mapping_frame(device, offset, PAGE_SIZE);

	if (device->media.failed)
		return VM_FAULT_SIGBUS;
	if (!frame) {
		device->zeros_mapped = true;
		frame = page_to_pfn(device->zeros);
	}
	fault_around(device, fault, offset);
	return insert_private_frame(fault, frame);
}

static vm_fault_t fault_of_size(struct ctk_device *device, struct vm_fault *fault, u64 offset,
				fault_size_t size)
{
	if (!(fault->vma->vm_flags & VM_SHARED))
		return size == FAULT_SIZE_HUGE ? VM_FAULT_FALLBACK
					       : fault_private(device, fault, offset);
	return (size == FAULT_SIZE_HUGE ? fault_huge : fault_small)(device, fault, offset);
}

static vm_fault_t ctk_huge_fault(struct vm_fault *fault, fault_size_t size)
{
	struct ctk_device *device = fault->vma->vm_file->private_data;
	const struct follower *follower = fault->vma->vm_private_data;
	u64 offset = (u64)fault->pgoff << PAGE_SHIFT;
	vm_fault_t result = VM_FAULT_SIGBUS;

	if (size != FAULT_SIZE_SMALL && size != FAULT_SIZE_HUGE)
		return VM_FAULT_FALLBACK;
	if (ctk_device_lock(device))
		return VM_FAULT_SIGBUS;
	if (follower)
		offset += follower->addr - follower->offset;
	/* One that has moved to the very end must not run on into the image. */
	if ((!follower || !is_image_view(device, offset)) && !ctk_media_refuses(device, offset))
		result = fault_of_size(device, fault, offset, size);
	ctk_device_unlock(device);
	return result;
}

static vm_fault_t ctk_fault(struct vm_fault *fault)
{
	return ctk_huge_fault(fault, FAULT_SIZE_SMALL);
}

/*
 * A store to a page that is mapped read-only, which may be the zeros. Having this also keeps
 * mprotect from making any writable. The store is served here and not left to fault again: QEMU
 * makes the load of a read-modify-write first, which would bring the zeros back for ever.
 */
static vm_fault_t ctk_write_fault(struct vm_fault *fault)
{
	unmap_offsets(fault->vma->vm_file->private_data, (u64)fault->pgoff << PAGE_SHIFT,
		      PAGE_SIZE);
	return ctk_fault(fault);
}

static const struct vm_operations_struct mapping_operations = {
	.fault = ctk_fault,
	.huge_fault = ctk_huge_fault,
	.pfn_mkwrite = ctk_write_fault,
};

static void follower_open(struct vm_area_struct *vma)
{
	struct follower *follower = vma->vm_private_data;

	refcount_inc(&follower->users);
}

static void follower_close(struct vm_area_struct *vma)
{
	struct ctk_device *device = vma->vm_file->private_data;
	struct follower *follower = vma->vm_private_data;

	if (!refcount_dec_and_test(&follower->users))
		return;
	mutex_lock(&device->lock);
	list_del(&follower->link);
	mutex_unlock(&device->lock);
	kfree(follower);
}

static const struct vm_operations_struct follower_operations = {
	.open = follower_open,
	.close = follower_close,
	.fault = ctk_fault,
	.huge_fault = ctk_huge_fault,
	.pfn_mkwrite = ctk_write_fault,
};

static int follower_start(struct ctk_device *device, struct vm_area_struct *vma)
{
	struct follower *follower = kzalloc(sizeof(*follower), GFP_KERNEL_ACCOUNT);

	if (!follower)
		return -ENOMEM;
	follower->offset = (u64)vma->vm_pgoff << PAGE_SHIFT;
	follower->addr = follower->offset - 2 * device->ctk.virtual_size;
	follower->len = vma->vm_end - vma->vm_start;
	refcount_set(&follower->users, 1);
	vma->vm_private_data = follower;
	vma->vm_ops = &follower_operations;

	mutex_lock(&device->lock);
	list_add(&follower->link, &device->followers);
	mutex_unlock(&device->lock);
	return 0;
}

int ctk_mmap(struct file *file, struct vm_area_struct *vma)
{
	struct ctk_device *device = file->private_data;
	u64 limit = device->ctk.virtual_size / CTK_PAGE;
	bool follows = vma->vm_pgoff >= 2 * limit;
	bool view = !follows && vma->vm_pgoff >= limit;
	bool shared = vma->vm_flags & VM_SHARED;

	if (vma->vm_pgoff >= CTK_NOWHERE / CTK_PAGE)
		return 0; /* With no operations, a fault raises SIGBUS. */
	if (follows)
		limit *= 3;
	if (view)
		limit += device->ctk.pages;
	if ((!shared && !follows) || vma->vm_pgoff > limit ||
	    vma_pages(vma) > limit - vma->vm_pgoff)
		return -EINVAL;
	if (view && (vma->vm_flags & VM_WRITE))
		return -EACCES;

	vm_flags_mod(vma,
		     (shared ? VM_PFNMAP | VM_IO | HUGE_VM_FLAGS : VM_MIXEDMAP) | VM_DONTEXPAND |
			     VM_DONTDUMP,
		     view ? VM_MAYWRITE : 0);
	vma->vm_ops = &mapping_operations;
	return follows ? follower_start(device, vma) : 0;
}

/* @len bytes under one PMD entry. A huge page takes a fault, since only that can map it whole. */
static int prefault_part(struct ctk_device *device, struct vm_area_struct *vma, unsigned long at,
			 u64 addr, u64 len)
{
	int err = ctk_device_lock(device);
	bool huge;

	if (err)
		return err;
	huge = mapping_frame(device, align_down(addr, CTK_HUGE_PAGE), CTK_HUGE_PAGE);
	if (!huge)
		ctk_populate(device, vma, at, addr, len);
	ctk_device_unlock(device);
	return huge ? fixup_user_fault(vma->vm_mm, at, 0, NULL) : 0;
}

static bool mapping_shows(const struct vm_area_struct *vma, const struct ctk_device *device,
			  unsigned long at, u64 addr)
{
	return vma->vm_ops == &mapping_operations && vma->vm_file->private_data == device &&
	       ((u64)vma->vm_pgoff << PAGE_SHIFT) + (at - vma->vm_start) == addr;
}

void ctk_prefault(struct ctk_device *device, u64 addr, u64 pages, unsigned long mapped_at)
{
	struct mm_struct *mm = current->mm;
	struct vm_area_struct *vma;
	u64 len = 0;

	mmap_read_lock(mm);
	vma = vma_lookup(mm, mapped_at);
	if (vma && mapping_shows(vma, device, mapped_at, addr))
		len = min64(pages * CTK_PAGE, vma->vm_end - mapped_at);

	for (u64 done = 0, part; done < len && !fatal_signal_pending(current); done += part) {
		part = min64(len - done, CTK_HUGE_PAGE - (addr + done) % CTK_HUGE_PAGE);
		if (prefault_part(device, vma, mapped_at + done, addr + done, part))
			break;
		cond_resched();
	}
	mmap_read_unlock(mm);
}
