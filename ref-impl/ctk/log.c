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

static_assert(offsetof(struct ctk_change, body) - offsetof(struct ctk_change, next) ==
		      offsetof(struct ctk_log_page, body) - offsetof(struct ctk_log_page, next),
	      "a change is copied to its log page as it lies");

static struct ctk_log_page *log_page(const struct ctk *ctk, uint64_t page)
{
	return (struct ctk_log_page *)(ctk->image + page);
}

/* The bytes of a page that count, from its next field on. */
static size_t log_page_bytes(uint64_t used)
{
	return (2 + used) * sizeof(uint64_t);
}

static uint64_t record_offset(uint64_t record)
{
	return record & CTK_RECORD_OFFSET_MASK;
}

static uint64_t record_count(uint64_t record)
{
	return (record & ~CTK_RECORD_CLEAR) >> CTK_RECORD_COUNT_SHIFT;
}

static uint64_t record_words(uint64_t record)
{
	return 1 + (record & CTK_RECORD_CLEAR ? 0 : record_count(record));
}

static uint64_t record_end(uint64_t record)
{
	return record_offset(record) + record_count(record) * sizeof(uint64_t);
}

static void log_apply(struct ctk *ctk, const uint64_t *body, uint64_t used)
{
	for (uint64_t at = 0; at < used; at += record_words(body[at])) {
		uint8_t *target = ctk->image + record_offset(body[at]);
		size_t len = record_count(body[at]) * sizeof(uint64_t);

		if (body[at] & CTK_RECORD_CLEAR)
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
	change->used = 0;
	change->targets = 0;
	change->checksum = 0;
	change->prepared = false;
}

void ctk_log_begin(struct ctk *ctk, uint64_t keep)
{
	ctk->state->keep = keep;
	change_reset(&ctk->state->change);
}

bool ctk_log_has_room(const struct ctk *ctk)
{
	return ctk->state->change.used + 2 <= CTK_LOG_WORDS;
}

static void log_write_page(struct ctk *ctk, uint64_t next)
{
	struct ctk_change *change = &ctk->state->change;
	size_t len = log_page_bytes(change->used);

	change->next = next;
	change->checksum = ctk_hash(&change->next, len, change->checksum);
	pm_copy(&log_page(ctk, change->page)->next, &change->next, len);
}

static int log_make_room(struct ctk *ctk)
{
	struct ctk_change *change = &ctk->state->change;
	uint64_t next;

	if (ctk_log_has_room(ctk))
		return 0;
	next = ctk_page_alloc(ctk, false);
	if (!next)
		return -ENOSPC;

	log_write_page(ctk, next);
	change->page = next;
	change->used = 0;
	return 0;
}

int ctk_log_set(struct ctk *ctk, const uint64_t *target, const uint64_t *values, uint64_t count)
{
	struct ctk_change *change = &ctk->state->change;
	uint64_t offset = (const uint8_t *)target - ctk->image;

	change->targets += count;
	while (count) {
		uint64_t part;

		if (log_make_room(ctk))
			return -ENOSPC;
		if (!change->used || (change->body[change->record] & CTK_RECORD_CLEAR) ||
		    record_end(change->body[change->record]) != offset) {
			change->record = change->used++;
			change->body[change->record] = offset;
		}

		part = min64(count, CTK_LOG_WORDS - change->used);
		memcpy(&change->body[change->used], values, part * sizeof(*values));
		change->body[change->record] += part << CTK_RECORD_COUNT_SHIFT;
		change->used += part;
		offset += part * sizeof(*values);
		values += part;
		count -= part;
	}
	return 0;
}

int ctk_log_clear(struct ctk *ctk, const uint64_t *target, uint64_t count)
{
	struct ctk_change *change = &ctk->state->change;
	uint64_t offset = (const uint8_t *)target - ctk->image;

	if (log_make_room(ctk))
		return -ENOSPC;
	change->targets += count;
	change->record = change->used++;
	change->body[change->record] = offset | count << CTK_RECORD_COUNT_SHIFT | CTK_RECORD_CLEAR;
	return 0;
}

/* Gives the borrowed pages back, and starts an empty change. */
static void log_finish(struct ctk *ctk)
{
	struct ctk_change *change = &ctk->state->change;

	for (uint64_t page = CTK_LOG_AT; page != change->page;) {
		page = log_page(ctk, page)->next;
		ctk_page_free(ctk, page, false);
	}
	change_reset(change);
}

/* One word is atomic by itself. */
static void log_commit_word(struct ctk *ctk)
{
	const struct ctk_change *change = &ctk->state->change;
	uint64_t record = change->body[0];

	if (change->prepared)
		pm_drain(); /* A new table or a zeroed page must be durable before it is linked. */
	pm_store64((uint64_t *)(ctk->image + record_offset(record)),
		   record & CTK_RECORD_CLEAR ? 0 : change->body[1]);
	pm_drain(); /* A page that was freed may be handed out as soon as we return. */
}

static void log_commit_many(struct ctk *ctk)
{
	const struct ctk_change *change = &ctk->state->change;

	log_write_page(ctk, 0);
	pm_drain(); /* The body, and all that was prepared, must be durable before the commit. */
	pm_store64(&log_page(ctk, CTK_LOG_AT)->commit, change->checksum | 1);
	pm_drain(); /* The commit must be durable before the first update is. */

	for (uint64_t page = CTK_LOG_AT; page != change->page; page = log_page(ctk, page)->next)
		log_apply(ctk, log_page(ctk, page)->body, log_page(ctk, page)->used);
	log_apply(ctk, change->body, change->used);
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
	return !log_page(ctk, CTK_LOG_AT)->commit;
}

static bool log_body_valid(const struct ctk *ctk, const uint64_t *body, uint64_t used)
{
	for (uint64_t at = 0; at < used; at += record_words(body[at])) {
		if (record_words(body[at]) > used - at || record_offset(body[at]) < CTK_ROOT_AT ||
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
	struct ctk_change *copy = &ctk->state->change;
	uint64_t page = CTK_LOG_AT;
	uint64_t checksum = 0;

	for (uint64_t seen = 0; page; page = copy->next, seen++) {
		if (seen == ctk->pages || page % CTK_PAGE || page / CTK_PAGE >= ctk->pages ||
		    log_page(ctk, page)->used > CTK_LOG_WORDS)
			return false;
		memcpy(&copy->next, &log_page(ctk, page)->next,
		       log_page_bytes(log_page(ctk, page)->used));
		if (!log_body_valid(ctk, copy->body, copy->used))
			return false;
		checksum = ctk_hash(&copy->next, log_page_bytes(copy->used), checksum);
		if (apply)
			log_apply(ctk, copy->body, copy->used);
	}
	return log_page(ctk, CTK_LOG_AT)->commit == (checksum | 1);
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
