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

/* Takes the addresses. Where nothing is mapped over it, this raises SIGBUS as Linux does. */
int plan_reserve(const struct ctu_fs *fs, struct plan *plan);

/* Fills a reserved range from the open file of the hold @other. After an error it is unmapped. */
int plan_fill(struct call *call, const struct node *node, uint32_t other, struct plan *plan);

#endif
