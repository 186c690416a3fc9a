// SPDX-License-Identifier: MIT OR GPL-2.0-only
/*
 * Filling a process's page table from the PPT, many entries at a time. vmf_insert_pfn() would walk
 * the table and look up the memory type for each page, and PM is always write-back.
 */
#include "module.h"

/* Pages that follow each other both in the process and on the device. */
struct page_run {
	struct mm_struct *mm;
	unsigned long start;
	unsigned long frame;
	pgprot_t protection;
};

static int populate_entry(pte_t *entry, unsigned long at, void *data)
{
	const struct page_run *run = data;
	unsigned long frame = run->frame + (at - run->start) / PAGE_SIZE;

	if (pte_none(ptep_get(entry)))
		set_pte_at(run->mm, at, entry, pte_mkspecial(pfn_pte(frame, run->protection)));
	return 0;
}

void ctk_populate(struct ctk_device *device, struct vm_area_struct *vma, unsigned long at, u64 addr,
		  u64 len)
{
	struct page_run run = {.mm = vma->vm_mm, .protection = vm_get_page_prot(vma->vm_flags)};

	/* Entries that allow no access need the kernel's own checks. */
	if (!(vma->vm_flags & VM_ACCESS_FLAGS))
		return;

	for (u64 done = 0, part; done < len; done += part) {
		const u8 *memory;
		u64 page;

		part = len - done;
		memory = ctk_resolve(&device->ctk, addr + done, &part);
		if (!memory)
			continue;
		page = (memory - device->ctk.image) / CTK_PAGE;
		if (page + part / CTK_PAGE > device->ctk.pages)
			return;
		if (ctk_has_bad(&device->ctk))
			part = ctk_find_bad(&device->ctk, page * CTK_PAGE, page * CTK_PAGE + part) -
			       page * CTK_PAGE;
		if (!part) {
			part = CTK_PAGE;
			continue;
		}
		run.start = at + done;
		run.frame = device->first_frame + page;
		if (apply_to_page_range(run.mm, run.start, part, populate_entry, &run))
			return;
	}
}
