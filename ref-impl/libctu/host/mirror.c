// SPDX-License-Identifier: MIT
#include <stdlib.h>
#include <sys/mman.h>

#include "ctk/internal.h"
#include "fresh.h"
#include "mirror.h"
#include "trap.h"

/* For rebuilt directories, and the tables of huge pages that are split. */
#define LEAST_SPARE (16ULL << 20)
#define MOST_SPARE (64ULL << 30)

bool mirror_fetch(struct mirror *mirror, uint64_t offset)
{
	uint64_t page = align_down(offset, CTK_PAGE);
	uint8_t *state = &mirror->states[page / CTK_PAGE];
	uint8_t *copy = mirror->memory + page;

	if (*state != MIRROR_ABSENT || page >= mirror->size)
		return *state != MIRROR_BAD;
	*state = MIRROR_FETCHED;
	if (known_is_hole(mirror->image, page) ||
	    pm_try_read(copy, copy + mirror->image_at, CTK_PAGE))
		return true;
	memset(copy, 0, CTK_PAGE);
	*state = MIRROR_BAD;
	if (known_add(mirror->image, page))
		mirror->err = -ENOMEM;
	return false;
}

static void mirror_touch(void *context, uint64_t offset)
{
	mirror_fetch(context, offset);
}

void mirror_lose(struct mirror *mirror, uint64_t addr, uint64_t end)
{
	uint64_t count = mirror->lost_count;

	if (count && mirror->lost[count - 1].end == addr) {
		mirror->lost[count - 1].end = end;
		return;
	}
	if (count == mirror->lost_room) {
		struct lost_range *grown = calloc(2 * count + 16, sizeof(*grown));

		if (!grown) {
			mirror->err = -ENOMEM;
			return;
		}
		if (count)
			memcpy(grown, mirror->lost, count * sizeof(*grown));
		free(mirror->lost);
		mirror->lost = grown;
		mirror->lost_room = 2 * count + 16;
	}
	mirror->lost[mirror->lost_count++] = (struct lost_range){addr, end};
}

/* ---- ctk's own pages ---- */

static bool mirror_holds(const struct mirror *mirror, uint64_t entry, unsigned int level)
{
	uint64_t size = entry & PPT_HUGE ? CTK_HUGE_PAGE : CTK_PAGE;

	return (entry % CTK_PAGE == PPT_PRESENT ||
		(entry % CTK_PAGE == (PPT_PRESENT | PPT_HUGE) && level == PPT_PMD)) &&
	       ppt_page(entry) / CTK_PAGE + size / CTK_PAGE <= mirror->ctk.pages;
}

static void mirror_walk(struct mirror *mirror, uint64_t offset, uint64_t base, unsigned int level)
{
	uint64_t *table = ppt_table(&mirror->ctk, offset);
	uint8_t *state = &mirror->states[offset / CTK_PAGE];
	bool readable = mirror_fetch(mirror, offset);

	if (*state == MIRROR_TABLE)
		return;
	if (readable) {
		*state = MIRROR_TABLE;
	} else {
		memset(table, 0, CTK_PAGE); /* The log may have set a few of its entries. */
		if (fresh_table(&mirror->ctk, offset, base, level, mirror_touch, mirror))
			mirror->err = -ENOMEM;
	}
	for (unsigned int i = 0; i < PPT_ENTRIES; i++) {
		uint64_t addr = base + i * ppt_span(level);

		if (!table[i] && !readable && addr < mirror->ctk.virtual_size)
			mirror_lose(mirror, addr, addr + ppt_span(level));
		else if (table[i] && !mirror_holds(mirror, table[i], level))
			mirror->unsound = true;
		else if (table[i] && !ppt_is_leaf(table[i], level))
			mirror_walk(mirror, ppt_page(table[i]), addr, level - 1);
	}
}

void mirror_fetch_tables(struct mirror *mirror)
{
	mirror_walk(mirror, CTK_ROOT_AT, 0, PPT_PGD);
}

/* The pages of a committed log, and those that it changes. A replay checks what is read here. */
static void mirror_fetch_log(struct mirror *mirror)
{
	const struct ctk_log_page *log = (const void *)(mirror->memory + CTK_LOG_AT);

	for (bool more = mirror_fetch(mirror, CTK_LOG_AT) && log->commit; more;) {
		const uint64_t *body = log->part.body;
		uint64_t next = log->part.next;

		for (uint64_t at = 0; at < min64(log->part.used, CTK_LOG_WORDS);
		     at += record_words(body[at])) {
			for (uint64_t page = align_down(record_offset(body[at]), CTK_PAGE);
			     page < min64(record_end(body[at]), mirror->size); page += CTK_PAGE)
				mirror_fetch(mirror, page);
		}
		more = next && next % CTK_PAGE == 0 && next < mirror->size &&
		       mirror->states[next / CTK_PAGE] == MIRROR_ABSENT &&
		       mirror_fetch(mirror, next);
		if (more)
			log = (const void *)(mirror->memory + next);
	}
}

void mirror_serve_atlas(struct mirror *mirror, struct atlas *atlas)
{
	atlas->touch = mirror_touch;
	atlas->touch_context = mirror;
}

/* ---- Its life ---- */

static bool mirror_map(struct mirror *mirror)
{
	const struct image *image = mirror->image;
	uint64_t unit = max64(image->dax_alignment, CTK_HUGE_PAGE);
	uint64_t len = align_up(mirror->size, max64(image->dax_alignment, CTK_PAGE));

	mirror->trap_at = mirror->size + LEAST_SPARE + min64(2 * mirror->size, MOST_SPARE);
	mirror->image_at = align_up(mirror->trap_at + CTK_PAGE, unit);
	mirror->end_at = mirror->image_at + len;
	mirror->states = sparse_alloc(mirror->trap_at / CTK_PAGE);
	mirror->memory = mirror->states ? (uint8_t *)image_reserve(mirror->end_at, unit) : NULL;
	if (!mirror->memory || mprotect(mirror->memory, mirror->trap_at, PROT_READ | PROT_WRITE) ||
	    !trap_map(mirror->memory + mirror->trap_at, PROT_READ) ||
	    mmap(mirror->memory + mirror->image_at, len, PROT_READ, MAP_SHARED | MAP_FIXED,
		 image->fd, 0) == MAP_FAILED)
		return false;
	image_spare_neighbours(image, mirror->memory + mirror->image_at);
	return true;
}

int mirror_open(struct mirror *mirror, struct image *image, struct ctu_error *error)
{
	int err;

	*mirror = (struct mirror){.image = image, .size = align_down(image->size, CTK_PAGE)};
	if (mirror->size < CTK_MIN_SIZE)
		return mount_refuse(error, -EMEDIUMTYPE, "it is smaller than any");
	if (!mirror_map(mirror)) {
		err = image_fail(error, "cannot map the image");
		mirror_close(mirror);
		return err;
	}

	for (uint64_t page = known_from(image, 0); page < image->size;
	     page = known_from(image, page + CTK_PAGE))
		mirror->states[page / CTK_PAGE] = MIRROR_BAD;
	if (!mirror_fetch(mirror, 0)) {
		mirror_fetch(mirror, CTK_ROOT_AT);
		fresh_ctk_super(mirror->memory, mirror->size);
	}
	err = ctk_open(&mirror->ctk, mirror->memory, mirror->size);
	if (err) {
		mount_refuse(error, err, mirror->ctk.why);
		mirror_close(mirror);
		return err;
	}
	mirror_fetch_log(mirror);
	return 0;
}

void mirror_close(struct mirror *mirror)
{
	sparse_free(mirror->memory, mirror->end_at);
	sparse_free(mirror->states, mirror->trap_at / CTK_PAGE);
	free(mirror->lost);
}
