/* SPDX-License-Identifier: MIT */
/*
 * Stores through shared mappings, and the modification time. The inode is locked.
 *
 * Linux sees a store by taking write access away again and again, in every process. We can do that
 * only in our own, and see only a mapping's first store that way. From then on, whoever asks for
 * the time looks: if the mapped bytes have another digest than at the last look, the time becomes
 * now. That works as well when the process that stored is stopped or dead.
 */
#pragma once

#include "libctu/files/file.h"

/* Why we look, which says how much a look may cost. Too large a mapping counts as changed. */
enum look {
	LOOK_STAT,    /* a large mapping is looked at only now and then */
	LOOK_SYNC,    /* programs sync often, and after stores */
	LOOK_UTIMENS, /* no earlier store may move the time that is about to be set */
	LOOK_LAST,    /* the mapping ends */
};

/* From now on, stores through @mapping are not seen. */
int stores_begin(struct call *call, const struct node *node, struct resource *mapping);

/* Sets the file's times if there may have been a store through @mapping since the last look. */
int stores_look(struct call *call, const struct node *node, struct resource *mapping,
		enum look look);
/* The same for every mapping of the file. */
void stores_look_all(struct call *call, const struct node *node, enum look look);

/* There will be no more. */
void stores_end(struct call *call, const struct node *node, struct resource *mapping);

/* On DAX, makes the stores that any mapping has made to [start, end) of the file durable. */
void stores_flush(const struct ctu_fs *fs, const struct node *node, uint64_t start, uint64_t end);
/* The same for all of every file. The caller holds no lock. */
void stores_flush_all(struct ctu_fs *fs);

/*
 * For the first mount of an image that was not unmounted. The last process may have died with no
 * power failure, and nothing tells what it left in the caches. So each file's next sync flushes it.
 */
void stores_suspect_all(struct ctu_fs *fs);

/* msync, of [start, end) of the file through @mapping. */
int stores_sync(struct call *call, const struct node *node, struct resource *mapping,
		uint64_t start, uint64_t end);
