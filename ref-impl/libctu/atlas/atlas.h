/* SPDX-License-Identifier: MIT */
/*
 * The atlas says what lies where in an image: that byte 0x18100 is the size of /log. `inspect`
 * prints it, and the crash harness names the stores of a failure with it.
 *
 * A mount goes from a path to an address, and from there through the PPT to a page. The atlas is
 * the same way backwards. atlas_read() walks the PPT and notes the address of each page, sorts the
 * inodes by their partitions, and reads the directories for their paths. An offset then leads to an
 * address, the address to a structure or a file, and the file to its path.
 *
 * It takes the image as it lies, with no recovery, and stores nothing there. It trusts nothing
 * either, as the images of most interest are broken ones. What it cannot follow has a vaguer name.
 *
 * crashgen/record/builtin/atlas.cpp finds the first five functions by name, in any copy of ctFS.
 */
#pragma once

#include "pages.h"

#define ATLAS_TEXT 384U /* room for any sentence */

/* The zeroed memory that an atlas needs. Little of it is touched if the image is mostly free. */
size_t atlas_size(uint64_t image_size);

/* @image must stay as it is from now on. Gives what ctk_open() does, and goes on whatever that is.
 */
int atlas_read(struct atlas *atlas, const void *image, uint64_t size);

/* How much a name tells. A caller that has several images of one call takes the best. */
enum atlas_certainty {
	ATLAS_FREE,
	ATLAS_UNOWNED,  /* an address that no file has */
	ATLAS_NAMELESS, /* of an inode with no path */
	ATLAS_SURE,
};

/*
 * Names @len bytes at @offset, as in "size of /log", and returns an enum atlas_certainty. *@radix
 * is the one in which their value is best read, or 0 if they are no number.
 */
int atlas_name(const struct atlas *atlas, uint64_t offset, uint64_t len, char *text, size_t room,
	       int *radix);

/* What step @index of recovery does, and the function that does it. NULL after the last. */
const char *atlas_step(unsigned int index, const char **function);

/* The first step that finds work or damage in the image, or -1. @text says what it finds. */
int atlas_next_step(const struct atlas *atlas, char *text, size_t room);

/* ---- For the files of this folder, and for `inspect` ---- */

/* atlas.c */

/* The inode, if it is in use and its page is there; else NULL. */
const struct ctu_inode *atlas_inode(const struct atlas *atlas, uint64_t ino);
/* The inode whose partition holds @addr, or 0. */
uint64_t atlas_owner(const struct atlas *atlas, uint64_t addr);

/* The smallest partition around an address of the data partition, as the headers have it. */
struct atlas_partition {
	uint64_t addr;
	unsigned int level;
	unsigned int state; /* CTU_PARTITIONED for its header's page, which may be missing */
};

struct atlas_partition atlas_partition_at(const struct atlas *atlas, uint64_t addr);

/* names.c */

/* A file's path, or else its number. */
int atlas_say_file(const struct atlas *atlas, uint64_t ino, struct words *words);
/* What @len bytes of the virtual range are for, whether or not they have a page. */
int atlas_say_range(const struct atlas *atlas, uint64_t addr, uint64_t len, struct words *words);
