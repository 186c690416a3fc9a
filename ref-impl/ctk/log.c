// SPDX-License-Identifier: MIT OR GPL-2.0-only
/*
 * ctk's redo log, which makes a change to many words of the image atomic.
 *
 * A record assigns values; it never says "swap". So replaying it twice, or over a half-applied
 * change, gives the same result. A change that outgrows the fixed log page borrows free pages,
 * which is safe because recovery replays the log before it hands out any.
 */
#include "hash.h"
#include "internal.h"

static struct ctk_log_page *log_page(const struct ctk *ctk, uint64_t page)
{
	return (struct ctk_log_page *)(ctk->image + page);
}

static size_t log_part_bytes(const struct ctk_log_part *part)
{
	return offsetof(struct ctk_log_part, body) + pm_load64(&part->used) * sizeof(uint64_t);
}

static void log_apply(struct ctk *ctk, const struct ctk_log_part *part)
{
	const uint64_t *body = part->body;

	for (uint64_t at = 0; at < pm_load64(&part->used) && !pm_has_failed(ctk->image);
	     at += record_words(pm_load64(&body[at]))) {
		uint64_t record = pm_load64(&body[at]);
		uint8_t *target = ctk->image + record_offset(record);
		size_t len = record_count(record) * sizeof(uint64_t);

		if (record & CTK_RECORD_CLEAR)
			pm_zero(target, len);
		else
			pm_copy(target, &body[at + 1], len);
	}
}

static void log_retire(struct ctk *ctk)
{
	pm_drain(); /* The updates must be durable before the log that can redo them is gone. */
	pm_store64(&log_page(ctk, CTK_LOG_AT)->commit, 0);
	pm_drain(); /* The next change overwrites the body, so this one must not come back. */
}

static void change_reset(struct ctk_change *change)
{
	change->page = CTK_LOG_AT;
	change->part.used = 0;
	change->targets = 0;
	change->checksum = 0;
	change->prepared = false;
}

void ctk_log_begin(struct ctk *ctk, uint64_t keep)
{
	ctk->state->keep = keep;
	change_reset(&ctk->state->change);
}

static bool change_has_room(const struct ctk_change *change)
{
	return change->part.used <= CTK_LOG_WORDS - 2;
}

bool ctk_log_has_room(const struct ctk *ctk)
{
	return change_has_room(&ctk->state->change);
}

static void log_write_page(struct ctk *ctk, uint64_t next)
{
	struct ctk_change *change = &ctk->state->change;
	size_t len = log_part_bytes(&change->part);

	ctk_assert(change->part.used <= CTK_LOG_WORDS);
	change->part.next = next;
	change->checksum = ctk_hash(&change->part, len, change->checksum);
	pm_copy(&log_page(ctk, change->page)->part, &change->part, len);
}

static int log_make_room(struct ctk *ctk, struct ctk_change *change)
{
	uint64_t next;

	if (change_has_room(change))
		return 0;
	next = ctk_page_alloc(ctk, false);
	if (!next)
		return -ENOSPC;

	log_write_page(ctk, next);
	change->page = next;
	change->part.used = 0;
	return 0;
}

int ctk_log_set(struct ctk *ctk, const uint64_t *target, const uint64_t *values, uint64_t count)
{
	struct ctk_change *change = &ctk->state->change;
	uint64_t offset = (const uint8_t *)target - ctk->image;

	ctk_assert(offset >= CTK_ROOT_AT &&
		   offset % sizeof(*target) == 0); /* Or replay refuses it. */
	change->targets += count;
	while (count) {
		uint64_t taken;

		if (log_make_room(ctk, change))
			return -ENOSPC;
		if (!change->part.used || (change->part.body[change->record] & CTK_RECORD_CLEAR) ||
		    record_end(change->part.body[change->record]) != offset) {
			change->record = change->part.used++;
			change->part.body[change->record] = offset;
		}

		taken = min64(count, CTK_LOG_WORDS - change->part.used);
		pm_get(&change->part.body[change->part.used], values, taken * sizeof(*values));
		change->part.body[change->record] += taken << CTK_RECORD_COUNT_SHIFT;
		change->part.used += taken;
		offset += taken * sizeof(*values);
		values += taken;
		count -= taken;
	}
	return 0;
}

int ctk_log_clear(struct ctk *ctk, const uint64_t *target, uint64_t count)
{
	struct ctk_change *change = &ctk->state->change;
	uint64_t offset = (const uint8_t *)target - ctk->image;

	if (log_make_room(ctk, change))
		return -ENOSPC;
	change->targets += count;
	change->record = change->part.used++;
	change->part.body[change->record] =
		offset | count << CTK_RECORD_COUNT_SHIFT | CTK_RECORD_CLEAR;
	return 0;
}

/* Gives the borrowed pages back, and starts an empty change. */
static void log_finish(struct ctk *ctk)
{
	struct ctk_change *change = &ctk->state->change;

	for (uint64_t page = CTK_LOG_AT; page != change->page && !pm_has_failed(ctk->image);) {
		page = pm_load64(&log_page(ctk, page)->part.next);
		ctk_page_free(ctk, page, false);
	}
	change_reset(change);
}

/* One word is atomic by itself. */
static void log_commit_word(struct ctk *ctk)
{
	const struct ctk_change *change = &ctk->state->change;
	uint64_t record = change->part.body[0];

	if (change->prepared)
		pm_drain(); /* A new table or a zeroed page must be durable before it is linked. */
	pm_store64((uint64_t *)(ctk->image + record_offset(record)),
		   record & CTK_RECORD_CLEAR ? 0 : change->part.body[1]);
	pm_drain(); /* A page that was freed may be handed out as soon as we return. */
}

static void log_commit_many(struct ctk *ctk)
{
	const struct ctk_change *change = &ctk->state->change;

	log_write_page(ctk, 0);
	pm_drain(); /* The body, and all that was prepared, must be durable before the commit. */
	pm_store64(&log_page(ctk, CTK_LOG_AT)->commit, change->checksum | 1);
	pm_drain(); /* The commit must be durable before the first update is. */

	for (uint64_t page = CTK_LOG_AT; page != change->page && !pm_has_failed(ctk->image);
	     page = pm_load64(&log_page(ctk, page)->part.next))
		log_apply(ctk, &log_page(ctk, page)->part);
	log_apply(ctk, &change->part);
	log_retire(ctk);
}

void ctk_log_commit(struct ctk *ctk)
{
	const struct ctk_change *change = &ctk->state->change;

	if (change->targets > 1)
		log_commit_many(ctk);
	else if (change->targets)
		log_commit_word(ctk);
	else if (change->prepared)
		pm_drain(); /* Later changes build on a table that this one added. */
	log_finish(ctk);
}

void ctk_log_abort(struct ctk *ctk)
{
	pm_drain(); /* No store of ours may land in a borrowed page after its next owner's. */
	log_finish(ctk);
}

bool ctk_log_idle(const struct ctk *ctk)
{
	return !pm_load64(&log_page(ctk, CTK_LOG_AT)->commit);
}

static bool log_part_valid(const struct ctk *ctk, const struct ctk_log_part *part)
{
	const uint64_t *body = part->body;

	for (uint64_t at = 0; at < part->used; at += record_words(body[at])) {
		if (record_words(body[at]) > part->used - at ||
		    record_offset(body[at]) < CTK_ROOT_AT ||
		    record_offset(body[at]) % sizeof(uint64_t) ||
		    record_end(body[at]) > ctk->pages * CTK_PAGE)
			return false;
	}
	return true;
}

/*
 * Goes through the committed log, and says whether it is sound. Each page is read into the state
 * first, so that not even a record that aims at the log itself can lead outside the image.
 */
static bool log_scan(struct ctk *ctk, bool apply)
{
	struct ctk_log_part *copy = &ctk->state->change.part;
	uint64_t page = CTK_LOG_AT;
	uint64_t checksum = 0;

	for (uint64_t seen = 0; page; page = copy->next, seen++) {
		if (seen == ctk->pages || page % CTK_PAGE || page / CTK_PAGE >= ctk->pages ||
		    pm_load64(&log_page(ctk, page)->part.used) > CTK_LOG_WORDS)
			return false;
		pm_get(copy, &log_page(ctk, page)->part,
		       log_part_bytes(&log_page(ctk, page)->part));
		if (!log_part_valid(ctk, copy))
			return false;
		checksum = ctk_hash(copy, log_part_bytes(copy), checksum);
		if (apply)
			log_apply(ctk, copy);
	}
	return pm_load64(&log_page(ctk, CTK_LOG_AT)->commit) == (checksum | 1);
}

int ctk_log_replay(struct ctk *ctk)
{
	if (ctk_log_idle(ctk))
		return 0;
	if (!log_scan(ctk, false) || !log_scan(ctk, true))
		return ctk_refuse(ctk, -EUCLEAN, "the page table's log is committed but damaged");
	log_retire(ctk);
	return 0;
}
