// SPDX-License-Identifier: MIT
/*
 * fsck. Each backed page must be found an owner, and no owner can be given a page twice, as their
 * ranges do not overlap. So if the owners' pages add up to all that is backed, nothing has leaked.
 */
#include "check.h"
#include "libctu/files/file.h"

static void check_fixed_pages(struct check *check)
{
	struct ctu_fs *fs = check->fs;
	const uint64_t *bitmap = space_at(fs, fs->bitmap_at);

	check->owned_pages += fs->inodes_at / CTK_PAGE;
	if (!(bitmap[0] & 1))
		check_problem(check, "inode 0 is marked as free");
	for (unsigned int i = 0; i < fs->slots; i++) {
		const struct ctu_slot *slot = space_at(fs, slot_address(i));

		if (slot->committed)
			check_problem(check, "log slot %u holds an unfinished transaction", i);
	}
}

static void check_link_target(struct check *check, const struct node *node)
{
	char target[CTU_PATH_MAX];

	/* A hole reads as NULs. One in a bad page is lost like any file's bytes, which is no
	 * damage. */
	if (space_read(check->fs, node_address(node), target, node->inode->size) &&
	    memchr(target, '\0', node->inode->size))
		check_problem(check, "inode %s: its link target is missing or holds a NUL",
			      CHECK_FILE(check, node->ino));
}

static void check_file_pages(struct check *check, const struct node *node)
{
	uint64_t start = node_address(node);
	uint64_t kept = max64(node->inode->kept, file_mapped_end(check->fs, node->ino));
	uint64_t size = node->inode->size;
	uint64_t reach = inode_is_open(check->fs, node->ino) ? file_backing_limit(size)
							     : align_up(size, CTK_PAGE);
	uint64_t limit = start + max64(reach, align_up(kept, CTK_PAGE));
	uint64_t beyond =
		space_backed_pages(check->fs, limit, partition_end(node->inode->partition));

	check->owned_pages += space_backed_pages(check->fs, start, limit) + beyond;
	if (beyond)
		check_problem(check, "inode %s: %" PRIu64 " pages past its end have leaked",
			      CHECK_FILE(check, node->ino), beyond);
	if (!size && !kept)
		check_problem(check, "inode %s: it is empty, but has a partition",
			      CHECK_FILE(check, node->ino));
}

static void check_inode(struct check *check, const struct node *node)
{
	const char *fault = node->inode ? inode_fault(check->fs, node->inode)
					: "its page of the table is missing";
	struct ctu_census *census = check->census;

	if (fault) {
		check_problem(check, "inode %s: %s", CHECK_FILE(check, node->ino), fault);
		return;
	}

	check->tallies[node->ino].type = inode_type(node->inode->mode);
	census->files += S_ISREG(node->inode->mode);
	census->directories += S_ISDIR(node->inode->mode);
	census->symlinks += S_ISLNK(node->inode->mode);
	if (node->inode->partition) {
		check_claim_partition(check, node);
		check_file_pages(check, node);
	}
	if (S_ISLNK(node->inode->mode))
		check_link_target(check, node);
}

static void check_inodes(struct check *check)
{
	struct ctu_fs *fs = check->fs;
	uint64_t last_page = UINT64_MAX;
	uint64_t used = 0;

	for (uint64_t ino = inode_next(fs, CTU_ROOT_INO); ino; ino = inode_next(fs, ino + 1)) {
		struct node node = node_of(fs, ino);

		check->owned_pages += node.inode && ino / CTU_INODES_PER_PAGE != last_page;
		last_page = ino / CTU_INODES_PER_PAGE;
		used++;
		check_inode(check, &node);
	}
	if (used != fs->shared->inodes_used)
		check_problem(check, "%" PRIu64 " inodes are in use, but statfs counts %" PRIu64,
			      used, fs->shared->inodes_used);
}

static void check_links(struct check *check, const struct node *node)
{
	uint64_t found = check->tallies[node->ino].links;

	if (found != node->inode->nlink)
		check_problem(check,
			      "inode %s: its link count is %" PRIu64 ", but the tree holds %" PRIu64
			      " links to it",
			      CHECK_FILE(check, node->ino), node->inode->nlink, found);
	else if (!found && (!inode_is_open(check->fs, node->ino) || node->inode->entries))
		check_problem(check, "inode %" PRIu64 " has leaked: it has no name and is not open",
			      node->ino);
	else if (!found)
		check->census->orphans++;
}

static void check_ownership(struct check *check)
{
	struct ctu_fs *fs = check->fs;
	uint64_t backed = space_backed_pages(fs, 0, 2 * fs_data_at(fs));

	for (uint64_t ino = CTU_ROOT_INO; ino < check->inode_end; ino++) {
		if (check->tallies[ino].type) {
			struct node node = node_of(fs, ino);

			check_links(check, &node);
		}
	}
	check_partitions_claimed(check);
	if (backed != check->owned_pages)
		check_problem(check,
			      "%" PRIu64 " pages are in use, but owners were found for %" PRIu64,
			      backed, check->owned_pages);
}

static int check_all(struct check *check)
{
	struct ctu_fs *fs = check->fs;
	const char *why;
	int err = fs->backend->check(fs, &why);

	if (err == -EUCLEAN)
		check_problem(check, "%s", why);
	if (!err)
		err = check_partitions(check);
	if (err)
		return err;

	check->inode_end = CTU_ROOT_INO + 1;
	for (uint64_t ino = CTU_ROOT_INO; ino; ino = inode_next(fs, ino + 1))
		check->inode_end = ino + 1;
	check->tallies = fs_alloc(fs, check->inode_end * sizeof(*check->tallies));
	check->queue = fs_alloc(fs, check->inode_end * sizeof(*check->queue));
	if (!check->tallies || !check->queue)
		return -ENOMEM;

	check_fixed_pages(check);
	check_inodes(check);
	check_tree(check);
	check_ownership(check);
	return check->census->problems ? -EUCLEAN : 0;
}

int ctu_check(struct ctu_fs *fs, ctu_problem_fn *report, void *context, struct ctu_census *census)
{
	uint32_t key = pkey_open(fs);
	struct ctu_census counts = {.pages = fs->pages, .free_pages = fs->backend->free_pages(fs)};
	struct check check = {.fs = fs, .report = report, .context = context, .census = &counts};
	int err = check_all(&check);

	pkey_close(key);
	fs_free(fs, check.partitions);
	fs_free(fs, check.tallies);
	fs_free(fs, check.queue);
	fs_free(fs, check.paths.links);
	if (census)
		*census = counts;
	return err;
}
