/* SPDX-License-Identifier: MIT */
/*
 * What the files of host/ share: an image in a file or on a device, and a mount's mappings of it.
 */
#pragma once

#include <signal.h>

#include "libctu/layout/kmod.h"
#include "libctu/mount/mount.h"

#define ADVICE_POPULATE_READ 22 /* these three are newer than some headers */
#define ADVICE_POPULATE_WRITE 23
#define ADVICE_DONTNEED_LOCKED 24

/* A mount's mappings, by address. view.h has the rest. */
struct views {
	struct view *all;
	size_t count, room;
	uint64_t solid_pieces, loose_pieces; /* the sums of theirs */
	uint64_t most_pieces;                /* vm.max_map_count */
	uint64_t changes;                    /* moves when pages that were mapped may fault again */
	bool forwarded;                      /* CTU_MOUNT_FAULTS */
	bool watched;                        /* libctu's own handler mends their faults */
	struct ctu_fs *next_watched;
};

struct image {
	int fd;
	/*
	 * Holds the locks on the image. A mount's is an open file of its own, as a mapping or a
	 * child of fork() would keep the other open, and so the locks, after the process has died.
	 */
	int life_fd;
	int lowest_fd;
	bool at_gate;
	struct stat status;
	uint64_t size;
	uint64_t dax_alignment; /* 0 unless it is on devdax */
	void *memory;           /* NULL unless mapped */
	bool copied;            /* the memory is devdax_copy.c's */
	bool on_module;
	bool salvaged;                /* its metadata has a bad page: see media.h */
	uint64_t salvaged_size;       /* then the bytes at its memory */
	const uint8_t *salvaged_trap; /* and where a lost address leads */
	struct ctk known;             /* only its bad pages are used */
	enum medium_kind medium;
	struct disk *disk; /* NULL unless fences wait for it */
	int module_fd;     /* a device's descriptor from the module, or -1 */
	struct kmod_link module;
	uint64_t window_size;           /* that of its data partition */
	struct segment_header *segment; /* NULL unless attached */
	void *shared;                   /* what follows that header */
	int segment_id;
	uint32_t client; /* the one that life_fd stands for, or 0 */

	/* Of a mount. */
	bool heritable;
	int key;       /* the protection key, or 0 */
	int shadow_fd; /* see shadow.c; or -1 */
	struct views views;
	struct image *next; /* among those that a child of fork() lets go of */
};

static inline bool image_is_device(const struct image *image)
{
	return S_ISBLK(image->status.st_mode) || image->dax_alignment;
}

/* Gives "@what: " and errno's text, and returns minus errno. */
static inline int image_fail(struct ctu_error *error, const char *what)
{
	int err = errno;
	char text[128];

	return mount_fail(error, -err, "%s: %s", what, strerror_r(err, text, sizeof(text)));
}

/* image.c */

/* Opens a file or device, and waits at its gate. After an error there is nothing to close. */
int image_open(struct image *image, const char *path, int flags, struct ctu_error *error);
/* The same for a mount, with both descriptors. A @token brings one, and goes past the gate. */
int image_open_to_mount(struct image *image, const char *path, const struct ctu_token *token,
			struct ctu_error *error);
/* At the gate: -EBUSY if it is mounted, or the module still has it. */
int image_require_idle(const struct image *image, struct ctu_error *error);
/* A new open file on the image, or -1. */
int image_reopen(const struct image *image, int flags);
/* Gives the file @size bytes of real blocks, so that no store to it can fail. */
int image_allocate(struct image *image, uint64_t size, struct ctu_error *error);
/* With MAP_SHARED, on DAX if it can be had; or with MAP_PRIVATE, as a copy to try things on. */
int image_map(struct image *image, int sharing, struct ctu_error *error);
/* An address range with no access, which is aligned so that the kernel can use huge pages. */
char *image_reserve(size_t size, size_t alignment);
/* For a mapping of the page cache: a bad block is to fail its own page, and no larger folio. */
void image_spare_neighbours(const struct image *image, void *memory);
/* Makes the name of a new image durable. */
int image_sync_name(const char *path, struct ctu_error *error);
void image_prefault(const struct image *image);
int image_sync(const struct image *image);
void image_unmap(struct image *image);
void image_close(struct image *image);

/* kmod.c */

/* Waits a little for the device to be neither mounted nor attached. -EBUSY if it stays so. */
int kmod_wait_for_device(const struct image *image, const char *path, struct ctu_error *error);
/* Attaches the device. Maps its virtual range as the window, and the image, read-only. */
int kmod_map(struct image *image, struct ctu_error *error);
/* The offset at which the module maps the pages at @addr, and goes with them when they move. */
off_t kmod_following_offset(const struct image *image, uint64_t addr);
void kmod_close(struct image *image);

/* segment.c */

/* Mounts, unmounts, mkfs and fsck pass through the gate one at a time; fsck's may overlap. */
int segment_enter_gate(struct image *image, bool exclusive);
void segment_leave_gate(struct image *image);
/* At the gate: whether any client is alive. */
bool segment_has_others(const struct image *image);
/* Sets on_module and salvaged as those clients have them, or the @token's. False if it cannot. */
bool segment_follow_backend(struct image *image, const struct ctu_token *token);
/* At the gate: attaches the segment of those clients. -ESRCH if there are none. */
int segment_join(struct image *image, size_t size, struct ctu_error *error);
/* Attaches the segment @id, which a token names. */
int segment_join_id(struct image *image, int id, size_t size, struct ctu_error *error);
/* At the gate: makes and attaches a zeroed segment. Others see it once it has a client. */
int segment_create(struct image *image, size_t size, struct ctu_error *error);
/* These two are as in struct image_hooks. */
int segment_announce(const struct image *image, int fd, uint32_t client);
bool segment_is_alive(const struct image *image, uint32_t client);
/* Ends the life of this mount's client. */
void segment_withdraw(struct image *image);
/* Withdraws, detaches, and leaves the gate. */
void segment_close(struct image *image);

/* mapping_list.c */

/* Gives @client a reference for each of this mount's mappings. */
int mappings_bequeath(struct ctu_fs *fs, uint32_t client);
/* Starts the list of mappings: with those of the parent that the mount's client has, if any. */
void mappings_adopt(struct ctu_fs *fs);
void mappings_unmap_all(struct ctu_fs *fs);

/* pieces.c */

uint64_t views_vacate(struct ctu_fs *fs, uint64_t ino, uint64_t start, uint64_t end);

/* fault.c */

bool mappings_lock_if_solid(struct ctu_fs *fs, const void *addr, size_t len, bool store);
/* ctu_mapping_put() to @addr from @other if @store, else ctu_mapping_get() the other way. */
int mapping_copy(struct ctu_fs *fs, char *addr, char *other, size_t len, bool store);

/* shadow.c */

#define SHADOW_SIZE CTK_HUGE_PAGE

void shadow_open(struct image *image);
/* Says in @client's record where this process has its shadow. */
void shadow_publish(const struct ctu_fs *fs, uint32_t client);
/* The offset in shadow_fd of SHADOW_SIZE bytes of zeros; or -1 if a writer might not reach them. */
off_t shadow_offset(const struct image *image);
int shadow_revoke(struct ctu_fs *fs, uint32_t client);

/* handler.c */

/* From now on, libctu's own signal handler serves the guards of ctk/pm.h. */
void handler_guard(void);
/* Has libctu's own signal handler mend the faults in the mappings of @fs, or no longer. */
void handler_watch(struct ctu_fs *fs);
void handler_unwatch(struct ctu_fs *fs);
/* Gives a signal that is not ours to the action that we @found. */
void handler_pass_on(const struct sigaction *found, int number, siginfo_t *info, void *context);

/* process.c */

/* Gives a started mount its client, a new one or the @token's, and its place in the process. */
int process_enrol(struct ctu_fs *fs, const struct ctu_mount_options *options,
		  struct ctu_error *error);
/* Undoes that, as far as it got. */
void process_leave(struct ctu_fs *fs);

static inline int token_segment_id(const struct ctu_token *token)
{
	return (int)(token->id >> 32);
}
