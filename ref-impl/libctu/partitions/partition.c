// SPDX-License-Identifier: MIT
/*
 * The allocator of partitions. A Partitioned one has a header in its first page, with a byte for
 * each child: its state, and its availability level, which is the highest level that is Empty
 * inside it. So an allocation reads one word a level on its way down, and never backtracks. On the
 * way up, each header gets its child's new state. Freeing goes the same way, and merges a partition
 * that has come to hold nothing.
 *
 * Nothing is kept in memory: the headers are the allocator, and they change through the log.
 */
#include "partition.h"

#define SPLIT_AT(addr) ((addr) + offsetof(struct ctu_header_page, split))

static uint64_t bitmap_word_at(uint64_t addr, unsigned int child)
{
	return addr + offsetof(struct ctu_header_page, bitmap) + child / 64 * sizeof(uint64_t);
}

static uint64_t header_at(uint64_t addr, unsigned int level)
{
	return addr + offsetof(struct ctu_header_page, children) +
	       partition_header_index(level) * sizeof(uint64_t);
}

unsigned int partition_summary(uint64_t header, unsigned int level)
{
	unsigned int availability = 0;
	unsigned int room = 0;

	for (unsigned int child = 0; child < PARTITION_CHILDREN; child++) {
		unsigned int state = partition_child_state(header, child);

		if (state == CTU_EMPTY) {
			availability = level - 1;
		} else if (state & CTU_PARTITIONED) {
			availability = max64(availability, state & CTU_AVAILABILITY);
			room |= state & CTU_ROOM_ANY;
		}
	}
	return CTU_PARTITIONED | room | availability;
}

uint64_t partition_new_header(unsigned int level)
{
	/* Only the first child is not Empty. At the bottom is an L3 that any level may yet use. */
	unsigned int first = level - 1;

	return CTU_PARTITIONED | CTU_ROOM_ANY | (first > CTU_BITMAP_LEVEL ? first - 1 : 0);
}

/* Gives @child its new @state, and returns the header. */
static uint64_t header_update(struct tx *tx, uint64_t at, uint64_t header, unsigned int child,
			      unsigned int state)
{
	uint64_t updated = (header & ~(0xffULL << (8 * child))) | (uint64_t)state << (8 * child);

	if (updated != header)
		tx_set(tx, at, updated);
	return updated;
}

/* The first Empty child from @from on of an L3 that is split into @level; or 0. */
static unsigned int bitmap_find_empty(struct tx *tx, uint64_t addr, unsigned int level,
				      unsigned int from)
{
	unsigned int size = partition_bitmap_size(level);

	for (unsigned int child = from; child < size; child = align_down(child, 64) + 64) {
		uint64_t empty = ~tx_get(tx, bitmap_word_at(addr, child)) >> child % 64;

		if (empty) {
			child += __builtin_ctzll(empty);
			return child < size ? child : 0;
		}
	}
	return 0;
}

/* This and the three like it return the new state byte of the partition at @addr. */
static unsigned int bitmap_take(struct tx *tx, uint64_t addr, unsigned int want, uint64_t *found)
{
	unsigned int child = bitmap_find_empty(tx, addr, want, 1);
	uint64_t split = tx_get(tx, SPLIT_AT(addr));
	uint64_t word_at = bitmap_word_at(addr, child);

	tx_check(tx, child && (!split || split == want + 1) ? 0 : -EUCLEAN);
	if (!split)
		tx_set(tx, SPLIT_AT(addr), want + 1);
	tx_set(tx, word_at, tx_get(tx, word_at) | 1ULL << child % 64);

	*found = addr + child * ctk_level_size(want);
	return CTU_PARTITIONED |
	       (bitmap_find_empty(tx, addr, want, child + 1) ? CTU_ROOM_FOR(want) : 0);
}

/* The child that serves @want and breaks up the least; or PARTITION_CHILDREN. */
static unsigned int header_best_child(uint64_t header, unsigned int level, unsigned int want)
{
	unsigned int best = PARTITION_CHILDREN;
	unsigned int best_offer = level;

	for (unsigned int child = 0; child < PARTITION_CHILDREN; child++) {
		unsigned int state = partition_child_state(header, child);
		unsigned int offer = state == CTU_EMPTY ? level - 1 : state & CTU_AVAILABILITY;

		if (state == CTU_ALLOCATED)
			continue;
		if (want < CTU_BITMAP_LEVEL && (state & CTU_ROOM_FOR(want)))
			return child;
		if (offer >= max64(want, CTU_BITMAP_LEVEL) && offer < best_offer) {
			best = child;
			best_offer = offer;
		}
	}
	return best;
}

/* From Empty to Partitioned. */
static void partition_split(struct tx *tx, uint64_t addr, unsigned int level)
{
	tx_back_fresh(tx, addr, CTK_ZERO);
	for (; level > CTU_BITMAP_LEVEL; level--)
		tx_set(tx, header_at(addr, level), partition_new_header(level));
}

static unsigned int header_take(struct tx *tx, uint64_t addr, unsigned int level, unsigned int want,
				uint64_t *found)
{
	uint64_t header, child_at;
	unsigned int child, state;

	if (level <= CTU_BITMAP_LEVEL)
		return bitmap_take(tx, addr, want, found);

	header = tx_get(tx, header_at(addr, level));
	child = header_best_child(header, level, want);
	if (!tx_check(tx, child < PARTITION_CHILDREN ? 0 : -ENOSPC))
		return 0;

	child_at = addr + child * ctk_level_size(level - 1);
	state = partition_child_state(header, child);
	if (state == CTU_EMPTY && level - 1 == want) {
		*found = child_at;
		state = CTU_ALLOCATED;
	} else if (tx_check(tx, level - 1 > want ? 0 : -EUCLEAN)) {
		if (state == CTU_EMPTY)
			partition_split(tx, child_at, level - 1);
		state = header_take(tx, child_at, level - 1, want, found);
	}
	return partition_summary(header_update(tx, header_at(addr, level), header, child, state),
				 level);
}

uint64_t partition_alloc(struct tx *tx, unsigned int level)
{
	uint64_t found = 0;

	tx_lock_allocator(tx);
	header_take(tx, fs_data_at(tx->fs), tx->fs->top_level, level, &found);
	ctk_assert(tx->err || found % ctk_level_size(level) == 0);
	return tx->err ? 0 : found + level;
}

/* What a free has made Empty so far. It grows as partitions that hold nothing else are merged. */
struct freed {
	uint64_t partition;
	bool merging; /* the partition that was just left holds nothing */
};

static unsigned int bitmap_give(struct tx *tx, uint64_t addr, struct freed *freed)
{
	unsigned int level = partition_level(freed->partition);
	unsigned int child = (partition_address(freed->partition) - addr) / ctk_level_size(level);
	uint64_t word_at = bitmap_word_at(addr, child);
	uint64_t word = tx_get(tx, word_at);
	uint64_t bit = 1ULL << child % 64;

	tx_check(tx, (word & bit) && tx_get(tx, SPLIT_AT(addr)) == level + 1 ? 0 : -EUCLEAN);
	tx_set(tx, word_at, word & ~bit);

	freed->merging = word == bit;
	for (child = 0; freed->merging && child < partition_bitmap_size(level); child += 64)
		freed->merging = !tx_get(tx, bitmap_word_at(addr, child));
	if (!freed->merging)
		return CTU_PARTITIONED | CTU_ROOM_FOR(level);

	tx_set(tx, SPLIT_AT(addr), 0);
	return CTU_PARTITIONED | CTU_ROOM_ANY;
}

static bool partition_holds_nothing(struct tx *tx, uint64_t addr, unsigned int level)
{
	for (; level > CTU_BITMAP_LEVEL; level--) {
		if (tx_get(tx, header_at(addr, level)) != partition_new_header(level))
			return false;
	}
	return !tx_get(tx, SPLIT_AT(addr));
}

static unsigned int header_give(struct tx *tx, uint64_t addr, unsigned int level,
				struct freed *freed)
{
	unsigned int child, state;
	uint64_t header, child_at;

	if (level <= CTU_BITMAP_LEVEL)
		return bitmap_give(tx, addr, freed);

	header = tx_get(tx, header_at(addr, level));
	child = (partition_address(freed->partition) - addr) / ctk_level_size(level - 1);
	child_at = addr + child * ctk_level_size(level - 1);
	state = partition_child_state(header, child);

	if (level - 1 == partition_level(freed->partition))
		freed->merging = tx_check(tx, state == CTU_ALLOCATED ? 0 : -EUCLEAN);
	else if (tx_check(tx, state & CTU_PARTITIONED ? 0 : -EUCLEAN))
		state = header_give(tx, child_at, level - 1, freed);

	/* A first child shares its parent's header page, and goes only with the parent. */
	if (freed->merging && child) {
		freed->partition = child_at + level - 1;
		state = CTU_EMPTY;
	}
	header = header_update(tx, header_at(addr, level), header, child, state);
	freed->merging = freed->merging && partition_holds_nothing(tx, addr, level);
	return partition_summary(header, level);
}

void partition_free(struct tx *tx, uint64_t partition)
{
	struct freed freed = {.partition = partition};

	if (!partition)
		return;
	tx_lock_allocator(tx);
	header_give(tx, fs_data_at(tx->fs), tx->fs->top_level, &freed);
	tx_release(tx, partition_address(freed.partition), partition_end(freed.partition));
}

/* The sweep goes through the data partition in order, and releases what lies between owners. */
struct sweep {
	struct ctu_fs *fs;
	uint64_t done;
	int err;
};

static void sweep_keep(struct sweep *sweep, uint64_t addr, uint64_t size)
{
	if (!sweep->err)
		sweep->err = space_release(sweep->fs, sweep->done, addr);
	sweep->done = addr + size;
}

static void sweep_bitmap(struct sweep *sweep, uint64_t addr, const struct ctu_header_page *page)
{
	unsigned int level = page->split - 1;

	sweep_keep(sweep, addr, CTK_PAGE);
	if (!page->split)
		return;
	if (page->split > CTU_BITMAP_LEVEL) {
		sweep->err = -EUCLEAN;
		return;
	}
	for (unsigned int base = 0; base < partition_bitmap_size(level); base += 64) {
		for (uint64_t bits = page->bitmap[base / 64]; bits; bits &= bits - 1) {
			uint64_t child = base + __builtin_ctzll(bits);

			if (!child || child >= partition_bitmap_size(level))
				sweep->err = -EUCLEAN;
			sweep_keep(sweep, addr + child * ctk_level_size(level),
				   ctk_level_size(level));
		}
	}
}

static void sweep_partition(struct sweep *sweep, uint64_t addr, unsigned int level)
{
	const struct ctu_header_page *page = space_at(sweep->fs, addr);
	uint64_t size = ctk_level_size(level - 1);
	uint64_t header;

	if (!page) {
		sweep->err = -EUCLEAN;
		return;
	}
	if (level <= CTU_BITMAP_LEVEL) {
		sweep_bitmap(sweep, addr, page);
		return;
	}

	header = page->children[partition_header_index(level)];
	for (unsigned int child = 0; child < PARTITION_CHILDREN && !sweep->err; child++) {
		unsigned int state = partition_child_state(header, child);

		if (!child || (state & CTU_PARTITIONED))
			sweep_partition(sweep, addr + child * size, level - 1);
		else if (state != CTU_EMPTY)
			sweep_keep(sweep, addr + child * size, size);
	}
}

int partition_sweep(struct ctu_fs *fs)
{
	struct sweep sweep = {.fs = fs, .done = fs_data_at(fs)};

	sweep_partition(&sweep, fs_data_at(fs), fs->top_level);
	sweep_keep(&sweep, 2 * fs_data_at(fs), 0);
	return sweep.err;
}
