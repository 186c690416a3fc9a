/* SPDX-License-Identifier: MIT */
/* Putting a file's pages into the process's address space. */
#ifndef CTU_HOST_PLAN_H
#define CTU_HOST_PLAN_H

#include "../hold.h"
#include "image.h"

/* A mapping that is being made. */
struct plan {
	char *address;
	uint64_t start, end; /* in the file */
	int prot;
	int flags; /* those that say where it goes */
	bool shared;
	uint32_t hold; /* the result; 0 for a private copy, which is plain memory */
};

static inline char *mapping_address(const struct item *item)
{
	return (char *)(uintptr_t)item->mapping.address; // NOLINT(performance-no-int-to-ptr)
}

/* Takes the addresses. Where nothing is mapped over it, this raises SIGBUS as Linux does. */
int plan_reserve(const struct ctu_fs *fs, struct plan *plan);

/* Fills a reserved range from the open file of the hold @other. After an error it is unmapped. */
int plan_fill(struct call *call, const struct node *node, uint32_t other, struct plan *plan);

/* Gives the mapping @hold the pages that its file has gained. */
int plan_extend(struct call *call, const struct node *node, uint32_t hold);

/* Whether the open file of @hold allows stores through a shared mapping. */
bool plan_may_write(const struct ctu_fs *fs, uint32_t hold);

#endif
