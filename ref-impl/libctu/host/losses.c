// SPDX-License-Identifier: MIT
/* For fsck and inspect: finding an image's bad pages, and saying what each of them costs. */
#include <stdarg.h>
#include <stdio.h>

#include "ctk/internal.h"
#include "libctu/files/dir.h"
#include "libctu/layout/super.h"
#include "mirror.h"

/* ---- Finding them ---- */

static void page_read_lines(void *page)
{
	for (size_t at = 0; at < CTK_PAGE; at += PM_LINE)
		(void)((const volatile uint8_t *)page)[at];
}

static void losses_scrub(struct mirror *mirror, uint64_t offset, uint64_t len)
{
	for (uint64_t page = offset; page < offset + len; page += CTK_PAGE) {
		if (mirror->states[page / CTK_PAGE] != MIRROR_ABSENT)
			continue;
		mirror->states[page / CTK_PAGE] = MIRROR_FETCHED; /* Once is enough. */
		if (!known_is_hole(mirror->image, page) &&
		    !pm_try(page_read_lines, mirror->memory + mirror->image_at + page) &&
		    known_add(mirror->image, page))
			mirror->err = -ENOMEM;
	}
}

/* It goes by the tables that have been walked, so a damaged tree leads nowhere twice. */
static void losses_scrub_leaves(struct mirror *mirror, uint64_t offset, unsigned int level)
{
	const uint64_t *table = ppt_table(&mirror->ctk, offset);
	uint8_t *state = &mirror->states[offset / CTK_PAGE];

	if (*state == MIRROR_FETCHED)
		return;
	*state = MIRROR_FETCHED;
	for (unsigned int i = 0; i < PPT_ENTRIES; i++) {
		if (table[i] && ppt_is_leaf(table[i], level))
			losses_scrub(mirror, ppt_page(table[i]), ppt_span(level));
		else if (table[i])
			losses_scrub_leaves(mirror, ppt_page(table[i]), level - 1);
	}
}

int losses_find(struct image *image, struct ctu_error *error)
{
	struct mirror mirror;
	int err = known_ask_kernel(image, error);

	if (!err)
		err = mirror_open(&mirror, image, error);
	/* What is no image, or a damaged one, is for the caller to find out. */
	if (err)
		return err == -ENOMEM ? err : 0;
	mirror_fetch_tables(&mirror);
	if (!mirror.unsound)
		losses_scrub_leaves(&mirror, CTK_ROOT_AT, PPT_PGD);
	err = mirror.err;
	mirror_close(&mirror);
	return err ? mount_refuse(error, err, "") : 0;
}

/* ---- Naming them ---- */

struct losses {
	ctu_problem_fn *report;
	void *context;
	int64_t lines;
};

__attribute__((format(printf, 2, 3))) static void losses_say(struct losses *losses,
							     const char *format, ...)
{
	char text[2 * ATLAS_TEXT];
	va_list args;

	losses->lines++;
	va_start(args, format);
	(void)vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	if (losses->report)
		losses->report(losses->context, text);
}

static int losses_say_pages(struct losses *losses, struct image *image, struct ctu_error *error)
{
	struct mirror mirror;
	struct atlas *atlas;
	int err = mirror_open(&mirror, image, error);

	if (err)
		return err;
	mirror_fetch_tables(&mirror);
	atlas = sparse_alloc(atlas_size(mirror.size));
	if (atlas) {
		mirror_serve_atlas(&mirror, atlas);
		atlas_read(atlas, mirror.memory, mirror.size);
		for (uint64_t page = known_from(image, 0); page < image->size;
		     page = known_from(image, page + CTK_PAGE)) {
			char text[ATLAS_TEXT];
			int radix;

			if (atlas_name(atlas, page, CTK_PAGE, text, sizeof(text), &radix) !=
			    ATLAS_FREE)
				losses_say(losses, "the page at %#" PRIx64 " is bad: %s", page,
					   page ? text : "ctk's superblock");
		}
	}
	sparse_free(atlas, atlas_size(mirror.size));
	mirror_close(&mirror);
	return atlas ? 0 : mount_refuse(error, -ENOMEM, "");
}

/* The first byte of a salvaged file that is lost, or its size. */
static uint64_t first_lost_byte(const struct ctu_fs *fs, const struct node *node,
				const uint8_t *trap)
{
	uint64_t size = node->inode->size;

	for (uint64_t at = 0, run; at < size; at += run) {
		run = size - at;
		if (fs->backend->resolve(fs, node_address(node) + at, &run) == trap)
			return at;
	}
	return size;
}

static void losses_say_file(struct losses *losses, const struct ctu_fs *fs,
			    const struct paths *paths, uint64_t ino, const uint8_t *trap)
{
	const struct node node = node_of(fs, ino);
	const struct path_link *link = &paths->links[ino];
	char path[ATLAS_TEXT], own_name[CTU_CELL_SIZE];
	struct words words = words_in(path, sizeof(path));
	int len = snprintf(own_name, sizeof(own_name), "#%" PRIu64, ino);

	paths_say(paths, ino, NULL, &words);
	if (link->parent == CTU_ROOT_INO && link->entry->len == len &&
	    memcmp(link->entry->name, own_name, len) == 0)
		losses_say(losses, "inode %" PRIu64 " has lost its name, and is shown as %s", ino,
			   path);
	if (node_is_lost(fs, &node))
		losses_say(losses, "%s has lost its inode", path);
	else if (dir_has_lost_names(fs, &node))
		losses_say(losses, "the directory %s has lost names", path);
	else if (!node_is_dir(&node) && first_lost_byte(fs, &node, trap) < node.inode->size)
		losses_say(losses, "%s has lost bytes, the first at offset %" PRIu64, path,
			   first_lost_byte(fs, &node, trap));
}

static int losses_say_files(struct losses *losses, struct image *image, struct ctu_error *error)
{
	const struct ctu_mount_options options = {.env = ctu_env_host()};
	struct paths paths = {0};
	struct ctu_fs *fs = NULL;
	int err = salvage_map(image, error);

	if (!err)
		err = mount_prepare(image->memory, image->size, &options, &fs, error);
	if (!err) {
		frozen_take_over(fs);
		super_take_layout(fs, space_at(fs, 0));
		paths.end = fs->inodes;
		paths.links = fs_alloc(fs, paths.end * sizeof(*paths.links));
		err = paths.links ? 0 : mount_refuse(error, -ENOMEM, "");
	}
	if (!err) {
		paths_read(&paths, fs);
		for (uint64_t ino = CTU_ROOT_INO; ino; ino = paths.links[ino].next)
			losses_say_file(losses, fs, &paths, ino, image->salvaged_trap);
	}
	if (fs) {
		fs_free(fs, paths.links);
		ctu_abandon(fs);
	}
	image_unmap(image);
	return err;
}

int64_t losses_report(struct image *image, bool salvaged, ctu_problem_fn *report, void *context,
		      struct ctu_error *error)
{
	struct losses losses = {report, context, 0};
	int err = losses_say_pages(&losses, image, error);

	if (!err && salvaged) {
		err = losses_say_files(&losses, image, error);
		losses_say(&losses, "%s",
			   err ? error->message
			       : "metadata cannot be read, so the image can be mounted read-only");
	}
	return err && err != -EIO ? err : losses.lines;
}
