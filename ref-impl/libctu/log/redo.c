// SPDX-License-Identifier: MIT
/*
 * The redo log makes a change to many words atomic. The new values are first written to a slot of
 * the log, and one store then marks the slot as committed. Only after that are the words themselves
 * updated. A crash before the mark leaves them as they were, and after it recovery does the updates
 * again.
 *
 * So a transaction passes four ordering points: its records are durable, then its commit word, then
 * its updates, then its retirement. Records assign and never read what they change, so a replay may
 * start from any mix of old and new.
 */
#include "redo.h"
#include "ctk/hash.h"

static struct ctu_slot *redo_slot(const struct ctu_fs *fs, unsigned int slot)
{
	return space_at(fs, slot_address(slot));
}

static uint64_t redo_checksum(const struct ctu_log *log)
{
	return ctk_hash(log->records, log->count * sizeof(struct ctu_record), log->count);
}

static const struct ctu_record *redo_next(const struct ctu_log *log, uint64_t index)
{
	return index + 1 < log->count ? &log->records[index + 1] : NULL;
}

int redo_commit(struct ctu_fs *fs, unsigned int slot, struct ctu_log *log,
		const struct ctk_swap *swaps, unsigned int swap_count, unsigned int flags)
{
	struct ctu_slot *durable = redo_slot(fs, slot);
	int err = 0;

	pm_phase_enter(PM_PHASE_LOG_WRITE);
	log->checksum = redo_checksum(log);
	pm_copy(&durable->log, log,
		offsetof(struct ctu_log, records) + log->count * sizeof(struct ctu_record));
	pm_drain(); /* The records, and all written in place, must be durable before the commit. */
	pm_phase_leave();

	pm_phase_enter(PM_PHASE_LOG_COMMIT);
	if (swap_count) {
		/* pswap's flag is the commit word: swap and records stand or fall as one. */
		err = fs->backend->pswap(fs, swaps, swap_count, slot_address(slot), flags);
	} else {
		pm_store64(&durable->committed, 1);
		pm_drain(); /* The commit must be durable before the first update is. */
	}
	pm_phase_leave();
	return err;
}

/* Words of one line that follow each other share a flush. */
static void redo_set(struct ctu_fs *fs, struct space_cursor *cursor,
		     const struct ctu_record *record, const struct ctu_record *next)
{
	uint64_t *word = space_at_cursor(fs, cursor, record_address(record));

	if (!word) {
		fs_mark_damaged(fs);
		return;
	}
	*word = record->value;
	if (!next || next->target / PM_LINE != record->target / PM_LINE)
		pm_flush(word, sizeof(*word));
}

/* Whether a copy could not be made. Its log must then stay, as the only record of that. */
static bool redo_lost_source(const struct ctu_fs *fs, const struct ctu_log *log)
{
	for (const struct ctu_record *at = log->records; at < log->records + log->count; at++) {
		if (record_kind(at) == CTU_RECORD_COPY &&
		    space_is_bad(fs, record_address(at + 1), record_address(at + 1) + at->value))
			return true;
	}
	return false;
}

int redo_apply(struct ctu_fs *fs, unsigned int slot, const struct ctu_log *log, const void *written)
{
	struct space_cursor cursor = {0};

	pm_phase_enter(PM_PHASE_LOG_APPLY);
	for (uint64_t i = 0; i < log->count; i++) {
		const struct ctu_record *record = &log->records[i];
		uint64_t addr = record_address(record);

		if (record_kind(record) == CTU_RECORD_SET)
			redo_set(fs, &cursor, record, redo_next(log, i));
		else if (record_kind(record) == CTU_RECORD_COPY && written)
			space_write(fs, addr, written, record->value);
		else if (record_kind(record) == CTU_RECORD_COPY)
			space_copy(fs, addr, record_address(record + 1), record->value);
		else if (record_kind(record) == CTU_RECORD_RELEASE &&
			 fs->backend->release(fs, addr, record->value))
			fs_mark_damaged(fs);
	}
	if (ctk_has_bad(&fs->ctk) && redo_lost_source(fs, log)) {
		pm_phase_leave();
		return fs_mark_damaged(fs);
	}
	pm_drain(); /* The updates must be durable before the log that can redo them is gone. */
	pm_store64(&redo_slot(fs, slot)->committed, 0);
	pm_drain(); /* Once the locks are dropped, a replay would undo later calls. */
	pm_phase_leave();
	return shared_load(&fs->shared->damaged) ? -EUCLEAN : 0;
}

static bool redo_in_range(uint64_t addr, uint64_t len, uint64_t start, uint64_t end)
{
	return addr >= start && addr <= end && len <= end - addr;
}

/* No record may reach the superblock or the slots, or release the inode bitmap. */
static bool redo_record_valid(const struct ctu_fs *fs, unsigned int slot,
			      const struct ctu_record *record, const struct ctu_record *next)
{
	uint64_t addr = record_address(record);
	uint64_t end = 2 * fs_data_at(fs);

	if (addr >= CTU_METADATA_END && addr < fs_data_at(fs))
		return false;
	switch (record_kind(record)) {
	case CTU_RECORD_SET:
		return addr % sizeof(uint64_t) == 0 &&
		       redo_in_range(addr, sizeof(uint64_t), fs->bitmap_at, end);
	case CTU_RECORD_RELEASE:
		return addr % CTK_PAGE == 0 && record->value <= end / CTK_PAGE &&
		       redo_in_range(addr, record->value * CTK_PAGE, fs->inodes_at, end);
	case CTU_RECORD_COPY:
		return next && record_kind(next) == CTU_RECORD_SOURCE &&
		       redo_in_range(addr, record->value, fs_data_at(fs), end) &&
		       (redo_in_range(record_address(next), record->value,
				      slot_address(slot) + CTK_PAGE, slot_address(slot + 1)) ||
			redo_in_range(record_address(next), record->value, staging_address(slot),
				      staging_address(slot + 1)));
	default:
		return record_kind(record) == CTU_RECORD_SOURCE;
	}
}

int redo_replay(struct ctu_fs *fs, unsigned int slot)
{
	uint64_t committed = redo_slot(fs, slot)->committed;
	const struct ctu_log *log = &redo_slot(fs, slot)->log;

	if (!committed)
		return 0;
	if (committed != 1 || log->count > CTU_SLOT_RECORDS || log->checksum != redo_checksum(log))
		return -EUCLEAN;
	for (uint64_t i = 0; i < log->count; i++) {
		if (!redo_record_valid(fs, slot, &log->records[i], redo_next(log, i)))
			return -EUCLEAN;
	}
	return redo_apply(fs, slot, log, NULL);
}
