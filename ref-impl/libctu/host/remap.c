// SPDX-License-Identifier: MIT
/* Changes to a mapping: its size, its protection, and the pages that its file has gained. */
#include "../file.h"
#include "../holder.h"
#include "mapping.h"

/* ---- mremap ---- */

static int mapping_grow(struct ctu_fs *fs, uint32_t hold, char *addr, size_t len, size_t new_len,
			void **out)
{
	const struct item *item = item_at(fs, hold);
	uint64_t start = item->mapping.start + ((uintptr_t)addr - item->mapping.address);
	struct plan plan = {.start = start,
			    .end = start + new_len,
			    .prot = item->mapping.prot,
			    .shared = item->mapping.shared};
	bool has_changes = !plan.shared && item->mapping.written;
	struct call call;
	struct node node;
	int err;

	plan.prot |= has_changes ? PROT_WRITE : 0;
	err = plan_reserve(fs, &plan);
	if (err)
		return err;
	node = mapping_lock(&call, fs, item);
	err = plan_fill(&call, &node, hold, &plan);
	/* A private mapping takes its own changes along, as far as the file now reaches. */
	if (!err && has_changes) {
		uint64_t end = min64(item->mapping.pinned, align_up(node.inode->size, CTK_PAGE));

		mprotect(addr, len, item->mapping.prot | PROT_READ);
		memcpy(plan.address, addr, min64(len, max64(end, start) - start));
		mprotect(plan.address, new_len, item->mapping.prot);
		if (plan.hold)
			item_at(fs, plan.hold)->mapping.prot = item->mapping.prot;
	}
	call_unlock(&call);
	if (err)
		return err == -ENOSPC ? -ENOMEM : err;

	if (plan.hold)
		mappings_add(fs, plan.hold);
	*out = plan.address;
	return mappings_unmap(fs, addr, len);
}

int ctu_mremap(struct ctu_fs *fs, void *addr, size_t len, size_t new_len, int flags, void **out)
{
	uint32_t hold;
	int err;

	if ((uintptr_t)addr % CTK_PAGE || (flags & ~MREMAP_MAYMOVE) || !len || !new_len ||
	    max64(len, new_len) > INT64_MAX)
		return -EINVAL;
	if (!fs->file)
		return -EFAULT;
	len = align_up(len, CTK_PAGE);
	new_len = align_up(new_len, CTK_PAGE);

	mappings_lock(fs);
	hold = mappings_find(fs, addr, 1);
	*out = addr;
	if (!hold || (uintptr_t)addr + len > mapping_limit(item_at(fs, hold)))
		err = -EFAULT;
	else if (new_len <= len)
		err = new_len < len ? mappings_unmap(fs, (char *)addr + new_len, len - new_len) : 0;
	else
		err = flags ? mapping_grow(fs, hold, addr, len, new_len, out) : -ENOMEM;
	mappings_unlock(fs);
	return err;
}

/* ---- mprotect. As in the kernel, one mapping has one protection ---- */

/* Has no mapping reach over @address, unless it has the protection @prot already. */
static int mappings_split(struct ctu_fs *fs, const char *address, int prot)
{
	uint32_t hold = mappings_find(fs, address, 1), upper;
	struct item *item = hold ? item_at(fs, hold) : NULL;
	struct call call;

	if (!item || mapping_address(item) == address || item->mapping.prot == prot)
		return 0;
	mapping_lock(&call, fs, item);
	upper = mapping_part(fs, fs->holder, hold, (uintptr_t)address, mapping_limit(item));
	if (upper) {
		mappings_add(fs, upper);
		item->mapping.end = item_at(fs, upper)->mapping.start;
		item->mapping.pinned = min64(item->mapping.pinned, item->mapping.end);
	}
	call_unlock(&call);
	return upper ? 0 : -ENOMEM;
}

static bool mapping_goes_on(const struct item *lower, const struct item *upper)
{
	return lower->file == upper->file && lower->mapping.end == upper->mapping.start &&
	       lower->mapping.prot == upper->mapping.prot &&
	       lower->mapping.shared == upper->mapping.shared &&
	       (lower->mapping.pinned == lower->mapping.end ||
		upper->mapping.pinned <= upper->mapping.start);
}

/* Makes the mapping that @link leads to a part of the one below it, if they are alike. */
static bool mapping_join(struct ctu_fs *fs, uint32_t *link)
{
	uint32_t hold = *link;
	const struct item *upper = item_at(fs, hold);
	uint32_t below = mappings_find(fs, mapping_address(upper) - 1, 1);
	struct item *lower = below ? item_at(fs, below) : NULL;
	struct call call;
	struct node node;

	if (!lower || !mapping_goes_on(lower, upper))
		return false;
	node = mapping_lock(&call, fs, upper);
	lower->mapping.end = upper->mapping.end;
	if (upper->mapping.pinned > upper->mapping.start)
		lower->mapping.pinned = upper->mapping.pinned;
	lower->mapping.written |= upper->mapping.written;
	item_store(link, upper->mapping.sibling);
	hold_drop(&call, hold, &node);
	call_unlock(&call);
	return true;
}

static void mappings_join(struct ctu_fs *fs, uint64_t address, uint64_t limit)
{
	for (uint32_t *link = mappings_head(fs); *link;) {
		struct item *item = item_at(fs, *link);

		if (item->mapping.address < address || item->mapping.address > limit ||
		    !mapping_join(fs, link))
			link = &item->mapping.sibling;
	}
}

static int mappings_check_writable(const struct ctu_fs *fs, uint64_t address, uint64_t limit)
{
	for (uint32_t at = *mappings_head(fs); at; at = item_at(fs, at)->mapping.sibling) {
		const struct item *item = item_at(fs, at);

		if (item->mapping.shared && mapping_meets(item, address, limit) &&
		    !plan_may_write(fs, at))
			return -EACCES;
	}
	return 0;
}

static void mapping_note_prot(struct ctu_fs *fs, struct item *item, int prot)
{
	struct call call;
	struct node node = mapping_lock(&call, fs, item);

	if (item->mapping.shared && !item->mapping.written && (prot & PROT_WRITE))
		file_stamp(&call, &node);
	item->mapping.prot = prot;
	item->mapping.written |= (prot & PROT_WRITE) != 0;
	call_unlock(&call);
}

static int mappings_protect(struct ctu_fs *fs, char *addr, size_t len, int prot)
{
	uint64_t address = (uintptr_t)addr, limit = address + len;
	int access = prot & ACCESS_BITS;
	int err = prot & PROT_WRITE ? mappings_check_writable(fs, address, limit) : 0;

	if (!err)
		err = mappings_split(fs, addr, access);
	if (!err)
		err = mappings_split(fs, addr + len, access);
	if (!err && mprotect(addr, len, prot))
		err = -errno;
	for (uint32_t at = *mappings_head(fs); at && !err; at = item_at(fs, at)->mapping.sibling) {
		if (mapping_meets(item_at(fs, at), address, limit))
			mapping_note_prot(fs, item_at(fs, at), access);
	}
	mappings_join(fs, address, limit);
	return err;
}

int ctu_mprotect(struct ctu_fs *fs, void *addr, size_t len, int prot)
{
	int err;

	if (!fs->file || !len || len > INT64_MAX || (uintptr_t)addr % CTK_PAGE)
		return mprotect(addr, len, prot) ? -errno : 0;
	mappings_lock(fs);
	err = mappings_protect(fs, addr, align_up(len, CTK_PAGE), prot);
	mappings_unlock(fs);
	return err;
}

/* ---- Faults ---- */

static int mapping_follow(struct ctu_fs *fs, uint32_t hold, const void *addr)
{
	const struct item *item = item_at(fs, hold);
	uint64_t offset = item->mapping.start + ((uintptr_t)addr - item->mapping.address);
	struct call call;
	struct node node = mapping_lock(&call, fs, item);
	int err;

	if (offset < item->mapping.pinned)
		err = -EEXIST;
	else if (offset >= align_up(node.inode->size, CTK_PAGE))
		err = -EFAULT;
	else
		err = plan_extend(&call, &node, hold);
	call_unlock(&call);
	return err;
}

int ctu_mapping_fault(struct ctu_fs *fs, const void *addr)
{
	uint32_t hold;
	int err;

	if (!fs->file)
		return -EFAULT;
	mappings_lock(fs);
	hold = mappings_find(fs, addr, 1);
	do
		err = hold ? mapping_follow(fs, hold, addr) : -EFAULT;
	while (holders_made_room(fs, err));
	mappings_unlock(fs);
	return err;
}
