// SPDX-License-Identifier: MIT
/*
 * Salvage makes, in a mirror, an image that the usual calls can read, out of one whose metadata has
 * bad pages. It stores nothing to the real one, so nothing is decided for good.
 *
 * It replays both logs, as recovery would, and has rebuild.c make new directories. Last, it turns
 * the page table to where files' bytes really are: those are not copied. An address whose page or
 * table is bad is led to a page that raises SIGBUS, so it is lost like any bad page, and never
 * passes for a hole.
 */
#include "ctk/internal.h"
#include "fresh.h"
#include "libctu/layout/super.h"
#include "libctu/log/redo.h"
#include "rebuild.h"

/* ---- The back end while the image is being made ---- */

static struct mirror *mirror_of(const struct ctu_fs *fs)
{
	return ((const struct salvage *)fs)->mirror;
}

static void *fetching_resolve(const struct ctu_fs *fs, uint64_t addr, uint64_t *len)
{
	uint8_t *memory = ctk_resolve(&fs->ctk, addr, len);

	if (!memory)
		return NULL;
	*len = min64(*len, CTK_PAGE - addr % CTK_PAGE);
	/* A few words that the log sets in a bad page must not pass for the whole. */
	if (!mirror_fetch(mirror_of(fs), memory - fs->ctk.image) &&
	    ((const struct salvage *)fs)->replaying)
		return NULL;
	return memory;
}

/* One page, which has nothing to fetch. */
static int fetching_back(struct ctu_fs *fs, uint64_t addr, uint64_t pages, unsigned int flags)
{
	int err = ctk_back(&fs->ctk, addr, pages, flags);
	const uint8_t *memory = ctk_resolve(&fs->ctk, addr, &(uint64_t){1});

	ctk_assert(pages == 1);
	if (!err)
		mirror_of(fs)->states[(memory - fs->ctk.image) / CTK_PAGE] = MIRROR_FETCHED;
	return err;
}

static int fetching_release(struct ctu_fs *fs, uint64_t addr, uint64_t pages)
{
	return ctk_release(&fs->ctk, addr, pages);
}

static const struct backend fetching = {
	.resolve = fetching_resolve, .back = fetching_back, .release = fetching_release};

/* ---- Recovery ---- */

static int salvage_ctk(struct salvage *salvage)
{
	struct mirror *mirror = salvage->mirror;
	struct ctk *ctk = &salvage->fs.ctk;
	int err = ctk_log_replay(ctk);

	if (err)
		return fs_refuse(&salvage->fs, -EIO,
				 "a change of its page table was cut short, and cannot be redone");
	mirror_fetch_tables(mirror);
	if (mirror->unsound)
		return fs_refuse(&salvage->fs, -EUCLEAN, "a page-table entry is not valid");
	err = ctk_recover(ctk);
	return err ? fs_refuse(&salvage->fs, err, ctk->why) : 0;
}

/* Whether a part of [addr, end) is lost, as far as its pages have been fetched. */
static bool salvage_has_lost(const struct salvage *salvage, uint64_t addr, uint64_t end)
{
	const struct mirror *mirror = salvage->mirror;

	for (uint64_t i = 0; i < mirror->lost_count; i++) {
		if (mirror->lost[i].addr < end && addr < mirror->lost[i].end)
			return true;
	}
	for (addr = align_down(addr, CTK_PAGE); addr < end; addr += CTK_PAGE) {
		const uint8_t *memory = ctk_resolve(&salvage->fs.ctk, addr, &(uint64_t){1});

		if (memory && mirror->states[(memory - mirror->memory) / CTK_PAGE] == MIRROR_BAD)
			return true;
	}
	return false;
}

static int salvage_super(struct salvage *salvage)
{
	struct ctu_fs *fs = &salvage->fs;
	struct ctu_super *super = space_at(fs, 0);

	if (super && salvage_has_lost(salvage, 0, 1) && !fresh_ctu_super(fs, super))
		super = NULL;
	if (!super)
		return fs_refuse(fs, -EIO, "neither its superblock nor its layout can be found");

	/* Of the slots and the bitmap, a part that is lost is blank. */
	if (super->slots <= CTU_MAX_SLOTS && super->inodes <= super_max_inodes(fs->pages))
		super_take_layout(fs, super);
	for (uint64_t addr = 0; addr < fs->inodes_at; addr += CTK_PAGE) {
		if (!salvage_page(salvage, addr))
			return -ENOMEM;
	}
	super->mounted = 0;
	return super_load(fs);
}

/* A write that cannot be redone may be half done, so its bytes are lost. */
static void salvage_slot(struct salvage *salvage, unsigned int slot)
{
	struct ctu_slot *durable = space_at(&salvage->fs, slot_address(slot));
	const struct ctu_log *log = &durable->log;
	uint64_t limit = salvage->fs.ctk.virtual_size;

	/* pswap's flag may have been set in a page that is bad. */
	if (salvage_has_lost(salvage, slot_address(slot), slot_address(slot) + 1))
		durable->committed = 0;
	if (!durable->committed)
		return;
	/* It fails if a word is lost, but has then done the rest. */
	salvage->replaying = true;
	redo_replay(&salvage->fs, slot);
	salvage->replaying = false;
	durable->committed = 0;
	for (uint64_t i = 0; i + 1 < min64(log->count, CTU_SLOT_RECORDS); i++) {
		const struct ctu_record *record = &log->records[i];
		uint64_t to = record_address(record), from = record_address(record + 1);
		uint64_t len = min64(record->value, CTU_STAGING_SIZE);

		if (record_kind(record) == CTU_RECORD_COPY && to + len <= limit &&
		    salvage_has_lost(salvage, from, from + len))
			mirror_lose(salvage->mirror, align_down(to, CTK_PAGE),
				    align_up(to + len, CTK_PAGE));
	}
}

/* ---- Leading to the files' bytes ---- */

static bool block_is_absent(const struct mirror *mirror, uint64_t entry)
{
	return ppt_all_zero((const uint64_t *)&mirror->states[ppt_page(entry) / CTK_PAGE],
			    PPT_ENTRIES / sizeof(uint64_t));
}

/* A page that has been fetched stays, as the log may have changed it. */
static int salvage_redirect(struct salvage *salvage, uint64_t *table, unsigned int level,
			    uint64_t addr, uint64_t end)
{
	const struct mirror *mirror = salvage->mirror;
	struct ctk *ctk = &salvage->fs.ctk;
	uint64_t *entry;
	int err = 0;

	for (uint64_t next; (entry = ppt_next(table, level, &addr, end)); addr = err ? end : next) {
		uint8_t state = mirror->states[ppt_page(*entry) / CTK_PAGE];

		next = ppt_entry_end(addr, end, level);
		if ((*entry & PPT_HUGE) && !block_is_absent(mirror, *entry) &&
		    !ppt_reach(ctk, addr, PPT_PTE))
			err = -ENOMEM;
		else if (!ppt_is_leaf(*entry, level))
			err = salvage_redirect(salvage, ppt_table(ctk, *entry), level - 1, addr,
					       next);
		else if (state == MIRROR_ABSENT)
			*entry += mirror->image_at;
		else if (state == MIRROR_BAD)
			*entry = mirror->trap_at | PPT_PRESENT;
	}
	return err;
}

/* One table of each level serves all lost ranges, as each of its entries is the same. */
static int salvage_trap_lost(struct salvage *salvage)
{
	const struct mirror *mirror = salvage->mirror;
	struct ctk *ctk = &salvage->fs.ctk;
	uint64_t traps[PPT_PGD + 1] = {mirror->trap_at | PPT_PRESENT};

	for (unsigned int level = PPT_PMD; level <= PPT_PGD; level++) {
		uint64_t page = ctk_page_alloc(ctk, false);

		if (!page)
			return -ENOMEM;
		for (unsigned int i = 0; i < PPT_ENTRIES; i++)
			ppt_table(ctk, page)[i] = traps[level - 1];
		traps[level] = page | PPT_PRESENT;
	}
	for (uint64_t i = 0; i < mirror->lost_count; i++) {
		uint64_t addr = max64(mirror->lost[i].addr, fs_data_at(&salvage->fs));

		while (addr < mirror->lost[i].end) {
			unsigned int level = PPT_PGD;
			uint64_t *entry;

			while (addr % ppt_span(level) ||
			       mirror->lost[i].end - addr < ppt_span(level))
				level--;
			entry = ppt_reach(ctk, addr, level);
			if (!entry)
				return -ENOMEM;
			*entry = traps[level];
			addr += ppt_span(level);
		}
	}
	return 0;
}

static int salvage_steps(struct salvage *salvage)
{
	struct ctu_fs *fs = &salvage->fs;
	int err = salvage_ctk(salvage);

	if (!err)
		err = salvage_super(salvage);
	if (err)
		return err;
	for (unsigned int slot = 0; slot < fs->slots; slot++)
		salvage_slot(salvage, slot);

	err = rebuild_tree(salvage);
	ctk_log_begin(&fs->ctk, 0);
	if (!err)
		err = salvage_redirect(salvage, ppt_root(&fs->ctk), PPT_PGD, fs_data_at(fs),
				       fs->ctk.virtual_size);
	if (!err)
		err = salvage_trap_lost(salvage);
	return err ? err : salvage->mirror->err;
}

int salvage_map(struct image *image, struct ctu_error *error)
{
	struct mirror mirror;
	struct salvage salvage = {.mirror = &mirror};
	struct ctu_fs *fs = &salvage.fs;
	int err = mirror_open(&mirror, image, error);

	if (err)
		return err;
	fs->backend = &fetching;
	fs->shared = &salvage.shared;
	fs->pages = mirror.ctk.pages;
	fs->top_level = mirror.ctk.top_level;
	fs->ctk = mirror.ctk;
	fs->ctk.pages = mirror.trap_at / CTK_PAGE; /* The spare pages are ctk's to hand out. */
	fs->ctk.state = sparse_alloc(ctk_state_size(&fs->ctk));
	err = fs->ctk.state ? salvage_steps(&salvage) : -ENOMEM;
	sparse_free(fs->ctk.state, ctk_state_size(&fs->ctk));

	if (err == -EIO || err == -EUCLEAN) {
		err = mount_fail(error, -EIO, "the image has bad pages, and cannot be read: %s",
				 fs->why);
	} else if (err) {
		mount_refuse(error, err, fs->why);
	} else {
		image->memory = mirror.memory;
		image->salvaged_size = mirror.end_at;
		image->salvaged_trap = mirror.memory + mirror.trap_at;
		image->medium = MEDIUM_MEMORY;
		mirror.memory = NULL;
	}
	mirror_close(&mirror);
	return err;
}
