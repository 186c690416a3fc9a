// SPDX-License-Identifier: MIT
/* fsck of the partition headers, and of who owns each partition. */
#include "check.h"

/* What a Partitioned partition turned out to be. */
struct survey {
	unsigned int state; /* the byte that its parent should hold */
	bool used;
};

static void check_add_partition(struct check *check, uint64_t partition)
{
	if (check->partition_count == check->partition_room) {
		uint64_t room = 2 * check->partition_room + 32;
		uint64_t *grown = fs_alloc(check->fs, room * sizeof(*grown));

		if (!grown) {
			check->out_of_memory = true;
			return;
		}
		if (check->partitions)
			memcpy(grown, check->partitions, check->partition_count * sizeof(*grown));
		fs_free(check->fs, check->partitions);
		check->partitions = grown;
		check->partition_room = room;
	}
	check->partitions[check->partition_count++] = partition;
}

static void check_bad_partition(struct check *check, uint64_t addr, unsigned int level,
				const char *fault)
{
	check_problem(check, "the L%u partition at %#" PRIx64 " %s", level, addr, fault);
}

static struct survey check_bitmap(struct check *check, uint64_t addr,
				  const struct ctu_header_page *page)
{
	struct survey survey = {CTU_PARTITIONED | CTU_ROOM_ANY, false};
	bool split = page->split && page->split <= CTU_BITMAP_LEVEL;
	unsigned int level = split ? page->split - 1 : 0;
	unsigned int size = split ? partition_bitmap_size(level) : 0;
	unsigned int allocated = 0;

	check->owned_pages++;
	for (unsigned int base = 0; base < partition_bitmap_size(0); base += 64) {
		for (uint64_t bits = page->bitmap[base / 64]; bits && !check->out_of_memory;
		     bits &= bits - 1) {
			unsigned int child = base + __builtin_ctzll(bits);

			if (!child || child >= size) {
				check_bad_partition(check, addr, CTU_BITMAP_LEVEL,
						    "marks a child that it cannot have");
				return survey;
			}
			check_add_partition(check, addr + child * ctk_level_size(level) + level);
			allocated++;
		}
	}
	if (page->split && !allocated)
		check_bad_partition(check, addr, CTU_BITMAP_LEVEL, "is split, but has no child");
	if (allocated) {
		survey.used = true;
		survey.state = CTU_PARTITIONED | (allocated < size - 1 ? CTU_ROOM_FOR(level) : 0);
	}
	return survey;
}

static struct survey check_header(struct check *check, uint64_t addr, unsigned int level)
{
	const struct ctu_header_page *page = space_at(check->fs, addr);
	struct survey survey = {0};
	uint64_t header;

	if (!page) {
		check_bad_partition(check, addr, level, "has lost its header");
		return survey;
	}
	if (level <= CTU_BITMAP_LEVEL)
		return check_bitmap(check, addr, page);

	header = page->children[partition_header_index(level)];
	survey.state = partition_summary(header, level);
	for (unsigned int i = 0; i < PARTITION_CHILDREN && !check->out_of_memory; i++) {
		unsigned int state = partition_child_state(header, i);
		uint64_t at = addr + i * ctk_level_size(level - 1);

		if (!i || (state & CTU_PARTITIONED)) {
			struct survey child = check_header(check, at, level - 1);

			if (i && !child.used)
				check_bad_partition(check, at, level - 1,
						    "is split, but holds nothing");
			if (child.state != state)
				check_bad_partition(check, at, level - 1,
						    "has a wrong availability");
			survey.used |= child.used;
		} else if (state == CTU_ALLOCATED) {
			check_add_partition(check, at + level - 1);
			survey.used = true;
		} else if (state != CTU_EMPTY) {
			check_bad_partition(check, at, level - 1, "is in no known state");
		}
	}
	return survey;
}

int check_partitions(struct check *check)
{
	check_header(check, fs_data_at(check->fs), check->fs->top_level);
	return check->out_of_memory ? -ENOMEM : 0;
}

void check_claim_partition(struct check *check, const struct node *node)
{
	uint64_t partition = node->inode->partition;
	uint64_t low = 0;
	uint64_t high = check->partition_count;

	while (low < high) {
		uint64_t middle = low + (high - low) / 2;

		if ((check->partitions[middle] & ~CHECK_CLAIMED) < partition)
			low = middle + 1;
		else
			high = middle;
	}

	if (low < check->partition_count && check->partitions[low] == partition)
		check->partitions[low] |= CHECK_CLAIMED;
	else
		check_problem(check, "inode %s: its partition is free, or another file's",
			      CHECK_FILE(check, node->ino));
}

void check_partitions_claimed(struct check *check)
{
	for (uint64_t i = 0; i < check->partition_count; i++) {
		uint64_t partition = check->partitions[i];

		if (!(partition & CHECK_CLAIMED))
			check_bad_partition(check, partition_address(partition),
					    partition_level(partition),
					    "has leaked: no file owns it");
	}
}
