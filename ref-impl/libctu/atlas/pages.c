// SPDX-License-Identifier: MIT
/*
 * The PPT, backwards. Each page is claimed by the first entry that leads to it, and an entry counts
 * only if its claim holds. So even a damaged PPT is a tree here, and lies inside the image.
 */
#include "pages.h"
#include "ctk/internal.h"

static uint64_t pages_claim_of(uint64_t entry, uint64_t addr, unsigned int level)
{
	return addr + (ppt_is_leaf(entry, level) ? PAGE_MAPPED : PAGE_TABLE + level - 1);
}

static const char *pages_entry_fault(const struct atlas *atlas, uint64_t entry, unsigned int level)
{
	uint64_t bits = entry % CTK_PAGE;
	uint64_t count = entry & PPT_HUGE ? PPT_ENTRIES : 1;

	if (bits != PPT_PRESENT && (level != PPT_PMD || bits != (PPT_PRESENT | PPT_HUGE)))
		return "an entry has unknown bits";
	if (entry / CTK_PAGE + count > atlas->fs.pages)
		return "an entry points outside the image";
	return NULL;
}

static const char *pages_claim(struct atlas *atlas, uint64_t entry, uint64_t addr,
			       unsigned int level)
{
	const char *fault = pages_entry_fault(atlas, entry, level);
	uint64_t count = entry & PPT_HUGE ? PPT_ENTRIES : 1;

	if (fault)
		return fault;
	if (addr >= atlas->fs.ctk.virtual_size)
		return "it maps an address outside ctFS's range";
	for (uint64_t i = 0; i < count; i++) {
		if (atlas->pages[entry / CTK_PAGE + i])
			return "it owns a page twice";
	}
	for (uint64_t i = 0; i < count; i++)
		atlas->pages[entry / CTK_PAGE + i] =
			pages_claim_of(entry, addr + i * CTK_PAGE, level);
	return NULL;
}

static void pages_survey(struct atlas *atlas, uint64_t at, uint64_t base, unsigned int level)
{
	const uint64_t *table = ppt_table(&atlas->fs.ctk, at);

	if (level != PPT_PGD && ppt_all_zero(table, PPT_ENTRIES))
		atlas->empty_table = at;
	for (unsigned int i = 0; i < PPT_ENTRIES; i++) {
		uint64_t addr = base + i * ppt_span(level);
		const char *fault = table[i] ? pages_claim(atlas, table[i], addr, level) : NULL;

		if (fault && !atlas->bad_ppt)
			atlas->bad_ppt = fault;
		if (table[i] && !fault && !ppt_is_leaf(table[i], level))
			pages_survey(atlas, ppt_page(table[i]), addr, level - 1);
	}
}

/* Only a committed log vouches for the free pages that it has borrowed. */
static void pages_follow_log(struct atlas *atlas)
{
	const uint8_t *image = atlas->fs.ctk.image;
	const struct ctk_log_page *page = (const void *)(image + CTK_LOG_AT);

	if (!page->commit)
		return;
	for (uint64_t at = page->part.next;
	     at % CTK_PAGE == 0 && at / CTK_PAGE < atlas->fs.pages && !atlas->pages[at / CTK_PAGE];
	     at = page->part.next) {
		atlas->pages[at / CTK_PAGE] = PAGE_LOG;
		page = (const void *)(image + at);
	}
}

/* As ctk_resolve(), but that a run of memory ends with its entry. */
static void *pages_resolve(const struct ctu_fs *fs, uint64_t addr, uint64_t *len)
{
	const struct atlas *atlas = (const struct atlas *)fs;
	const uint64_t *table = ppt_root(&fs->ctk);

	if (addr >= fs->ctk.virtual_size || fs->pages < CTK_FIXED_PAGES)
		return NULL;
	for (unsigned int level = PPT_PGD;; level--) {
		unsigned int index = ppt_index(addr, level);
		uint64_t base = align_down(addr, ppt_span(level));
		uint64_t entry = table[index];
		uint64_t spans = 1;

		if (pages_entry_fault(atlas, entry, level) ||
		    atlas->pages[entry / CTK_PAGE] != pages_claim_of(entry, base, level)) {
			spans += pm_skip_zeros(table + index + 1, PPT_ENTRIES - index - 1);
			*len = min64(*len, base + spans * ppt_span(level) - addr);
			return NULL;
		}
		if (ppt_is_leaf(entry, level)) {
			*len = min64(*len, base + ppt_span(level) - addr);
			if (atlas->touch)
				atlas->touch(atlas->touch_context, ppt_page(entry) + (addr - base));
			return fs->ctk.image + ppt_page(entry) + (addr - base);
		}
		table = ppt_table(&fs->ctk, entry);
	}
}

void atlas_read_pages(struct atlas *atlas)
{
	static const struct backend resolver = {.resolve = pages_resolve};

	atlas->fs.backend = &resolver;
	atlas->pages[0] = PAGE_SUPER;
	atlas->pages[CTK_LOG_AT / CTK_PAGE] = PAGE_LOG;
	atlas->pages[CTK_ROOT_AT / CTK_PAGE] = PAGE_TABLE + PPT_PGD;
	if (atlas->fs.pages < CTK_FIXED_PAGES)
		return;
	pages_survey(atlas, CTK_ROOT_AT, 0, PPT_PGD);
	pages_follow_log(atlas);
}
