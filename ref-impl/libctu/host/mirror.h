/* SPDX-License-Identifier: MIT */
/*
 * A mirror is the way to read an image in which any page may be bad. It is plain memory of the
 * image's size that starts empty. A page is *fetched* into it, under a guard, before it is used,
 * and one that cannot be stays zeros. So code that trusts its memory can run on a mirror, and store
 * to it, while the image itself is only ever mapped for reading.
 *
 * One range of addresses holds it all, so that a page table in the mirror can lead to any part:
 *
 *   the mirror | spare pages | one that raises SIGBUS | the image
 */
#pragma once

#include "libctu/atlas/atlas.h"
#include "media.h"
#include "sparse.h"

enum mirror_state {
	MIRROR_ABSENT,
	MIRROR_FETCHED,
	MIRROR_TABLE, /* fetched, and walked as a page table */
	MIRROR_BAD,
};

/* Addresses of which nothing is known any more. */
struct lost_range {
	uint64_t addr, end;
};

struct mirror {
	struct image *image; /* which learns of each page that fails */
	uint8_t *memory;
	uint64_t size;                      /* of the image */
	uint64_t trap_at, image_at, end_at; /* offsets in that memory */
	uint8_t *states;                    /* by page, of the mirror and the spare ones */
	struct ctk ctk;                     /* on the mirror, with no state */
	struct lost_range *lost;
	uint64_t lost_count, lost_room;
	bool unsound; /* an entry of the page table is no entry */
	int err;      /* -ENOMEM, if that has kept anything from being noted */
};

/* Maps it, and fetches ctk's superblock and log. After an error there is nothing to close. */
int mirror_open(struct mirror *mirror, struct image *image, struct ctu_error *error);
/* Fetches the page table. What lay under a bad table is added to the lost ranges. */
void mirror_fetch_tables(struct mirror *mirror);
/* Whether the page at @offset can be used. */
bool mirror_fetch(struct mirror *mirror, uint64_t offset);
void mirror_lose(struct mirror *mirror, uint64_t addr, uint64_t end);
/* Has an atlas that is yet to be read fetch what it looks at. The tables must have been. */
void mirror_serve_atlas(struct mirror *mirror, struct atlas *atlas);
/* Set its memory to NULL first to keep that. */
void mirror_close(struct mirror *mirror);
