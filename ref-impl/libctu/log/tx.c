// SPDX-License-Identifier: MIT
/* Putting a transaction together. redo.c takes it from there to the medium. */
#include "tx.h"
#include "redo.h"

/* Staged pages keep their offset within a PUD entry's span, so pswap can exchange whole tables. */
#define STAGING_ALIGN (1ULL << 30)
static_assert(STAGING_ALIGN + CTU_IO_MAX + CTK_PAGE <= CTU_STAGING_SIZE, "any write can be staged");

static unsigned int tx_take_slot(const struct call *call)
{
	struct ctu_fs *fs = call->fs;
	struct shared_lock *slots = fs->shared->slots;
	/* Calls on different inodes start at different slots, and so seldom meet. */
	unsigned int first = (call->locks[call->held - 1] - fs->inode_locks) % fs->slots;

	for (unsigned int i = 0; i < fs->slots; i++) {
		unsigned int slot = (first + i) % fs->slots;

		if (lock_try(fs, &slots[slot]))
			return slot;
	}
	lock_acquire(fs, &slots[first]);
	return first;
}

void tx_begin(struct tx *tx, struct call *call)
{
	struct shared_lock *slot;
	uint64_t ticket;

	ctk_assert(call->held); /* Or a death would leave its ticket where nobody looks. */
	memset(tx, 0, offsetof(struct tx, log.records));
	tx->fs = call->fs;
	tx->err = call->fs->read_only ? -EROFS : 0;
	tx->slot = tx_take_slot(call);

	slot = &tx->fs->shared->slots[tx->slot];
	ticket = ticket_make(++slot->epoch, tx->slot);
	shared_store(&slot->ticket, ticket);
	for (unsigned int i = 0; i < call->held; i++)
		shared_store(&call->locks[i]->ticket, ticket);
}

void tx_lock_allocator(struct tx *tx)
{
	struct shared *shared = tx->fs->shared;

	if (tx->allocating)
		return;
	lock_acquire(tx->fs, &shared->allocator);
	shared_store(&shared->allocator.ticket, shared_load(&shared->slots[tx->slot].ticket));
	tx->allocating = true;
}

bool tx_check(struct tx *tx, int err)
{
	if (!tx->err)
		tx->err = err;
	return !tx->err;
}

static void tx_add(struct tx *tx, enum ctu_record_kind kind, uint64_t addr, uint64_t value)
{
	if (tx_check(tx, tx->log.count < CTU_SLOT_RECORDS ? 0 : -EOVERFLOW))
		tx->log.records[tx->log.count++] =
			(struct ctu_record){record_target(kind, addr), value};
}

static struct ctu_record *tx_find(struct tx *tx, uint64_t addr)
{
	uint64_t target = record_target(CTU_RECORD_SET, addr);

	for (uint64_t i = tx->log.count; i--;) {
		if (tx->log.records[i].target == target)
			return &tx->log.records[i];
	}
	return NULL;
}

uint64_t tx_get(struct tx *tx, uint64_t addr)
{
	const struct ctu_record *record = tx_find(tx, addr);
	const uint64_t *word = record ? &record->value : space_at_cursor(tx->fs, &tx->cursor, addr);

	if (word)
		return *word;
	tx_check(tx, -EUCLEAN);
	return 0;
}

void tx_set(struct tx *tx, uint64_t addr, uint64_t value)
{
	struct ctu_record *record = tx_find(tx, addr);

	ctk_assert(addr % sizeof(uint64_t) == 0);
	if (record)
		record->value = value;
	else
		tx_add(tx, CTU_RECORD_SET, addr, value);
}

void tx_release(struct tx *tx, uint64_t addr, uint64_t end)
{
	uint64_t kept = 0;

	ctk_assert((addr | end) % CTK_PAGE == 0);
	/* A second replay would find no page for a word in the range, so none is set. */
	for (uint64_t i = 0; i < tx->log.count; i++) {
		const struct ctu_record *record = &tx->log.records[i];

		if (record_kind(record) != CTU_RECORD_SET || record_address(record) < addr ||
		    record_address(record) >= end)
			tx->log.records[kept++] = *record;
	}
	tx->log.count = kept;
	tx_add(tx, CTU_RECORD_RELEASE, addr, (end - addr) / CTK_PAGE);
}

static void tx_copy(struct tx *tx, uint64_t addr, uint64_t source, uint64_t len)
{
	tx_add(tx, CTU_RECORD_COPY, addr, len);
	tx_add(tx, CTU_RECORD_SOURCE, source, 0);
}

uint64_t tx_stage_copy(struct tx *tx, uint64_t addr, uint64_t len)
{
	uint64_t source = staging_address(tx->slot);

	ctk_assert(!tx->staged_end && len <= CTU_STAGING_SIZE);
	tx->staged_end = source + align_up(len, CTK_PAGE);
	tx_check(tx, space_back(tx->fs, source, tx->staged_end, 0));
	tx_copy(tx, addr, source, len);
	return source;
}

void tx_write(struct tx *tx, uint64_t addr, const void *buf, uint64_t len)
{
	uint64_t source = slot_address(tx->slot) + CTK_PAGE;

	if (len > CTU_SLOT_DATA)
		source = tx_stage_copy(tx, addr, len);
	else
		tx_copy(tx, addr, source, len);
	if (!tx->err)
		space_write(tx->fs, source, buf, len);
}

/* The slot's staging partition is one hole, and a copy from a hole is zeros. */
void tx_zero(struct tx *tx, uint64_t addr, uint64_t end)
{
	ctk_assert(!tx->staged_end);
	while ((addr = space_seek(tx->fs, addr, end, true)) < end) {
		uint64_t len = min64(end - addr, CTU_STAGING_SIZE);

		tx_copy(tx, addr, staging_address(tx->slot), len);
		addr += len;
	}
}

void tx_swap(struct tx *tx, uint64_t a, uint64_t b, uint64_t pages)
{
	ctk_assert(tx->swap_count < CTK_MAX_SWAPS);
	if (pages)
		tx->swaps[tx->swap_count++] = (struct ctk_swap){a, b, pages};
}

uint64_t tx_stage(struct tx *tx, uint64_t addr, uint64_t end)
{
	uint64_t staged = staging_address(tx->slot) + addr % STAGING_ALIGN;

	ctk_assert(!tx->staged_end && (addr | end) % CTK_PAGE == 0);
	tx->staged_end = staged + (end - addr);
	tx_check(tx, space_back(tx->fs, staged, tx->staged_end, 0));
	tx_swap(tx, addr, staged, (end - addr) / CTK_PAGE);
	return staged;
}

void tx_back_fresh(struct tx *tx, uint64_t addr, unsigned int flags)
{
	if (tx_check(tx, tx->fresh_count < TX_MAX_FRESH ? 0 : -EOVERFLOW) &&
	    tx_check(tx, space_back(tx->fs, addr, addr + CTK_PAGE, flags | tx->flags)))
		tx->fresh[tx->fresh_count++] = addr;
}

static void tx_discard(struct tx *tx)
{
	pm_drain(); /* What we wrote in place must not land after the next writer's bytes. */
	for (unsigned int i = 0; i < tx->fresh_count; i++)
		space_release(tx->fs, tx->fresh[i], tx->fresh[i] + CTK_PAGE);
}

int tx_commit(struct tx *tx)
{
	struct ctu_fs *fs = tx->fs;
	struct shared *shared = fs->shared;

	if (ctk_has_bad(&fs->ctk)) {
		tx_check_range(tx, slot_address(tx->slot), slot_address(tx->slot + 1));
		tx_check_range(tx, staging_address(tx->slot), tx->staged_end);
	}
	if (tx_check(tx, shared_load(&shared->damaged) ? -EUCLEAN : 0) &&
	    tx_check(tx,
		     redo_commit(fs, tx->slot, &tx->log, tx->swaps, tx->swap_count, tx->flags))) {
		if (!tx_check(tx, redo_apply(fs, tx->slot, &tx->log, tx->written)))
			tx->staged_end = 0; /* Recovery may need what was staged. */
		if (tx->inodes_added)
			shared->inodes_used += tx->inodes_added;
	} else {
		tx_discard(tx);
	}
	tx_check(tx, space_release(fs, staging_address(tx->slot), tx->staged_end));

	/* Locks are held until here, so no later update can be undone by a replay of this one. */
	shared_store(&shared->slots[tx->slot].ticket, 0);
	if (tx->allocating)
		lock_release(fs, &shared->allocator);
	lock_release(fs, &shared->slots[tx->slot]);
	return tx->err;
}
