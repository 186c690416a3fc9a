/* SPDX-License-Identifier: MIT */
/* ctfs-pswap: the cost of exchanging two ranges, by pswap and by copying (the paper's Figure 6). */
#pragma once

#include "ctk/ctk.h"
#include "driver.h"

/* A new ctk address space with no file system in it, on either back end. */
struct space {
	struct ctk ctk; /* on the module: a read-only view, for resolving addresses */
	struct mapping file;
	int module_fd;   /* -1 on the embedded back end */
	uint8_t *window; /* the module's virtual range */
	bool dax;
};

/* These say why when they fail. What they acquire lasts until the process ends. */
bool space_open_embedded(struct space *space, const char *place, uint64_t size);
bool space_open_kmod(struct space *space, const char *device, uint64_t size);
bool space_back(struct space *space, uint64_t addr, uint64_t pages);

/* The pairs of entries exchanged, or minus an errno. */
int64_t space_pswap(struct space *space, uint64_t a, uint64_t b, uint64_t pages, uint64_t flag);

/* The word at @addr as a program reaches it. On the module, using it maps its page. */
volatile uint64_t *space_word(const struct space *space, uint64_t addr);
/* The same word by way of the PPT, which maps nothing in the virtual range; NULL in a hole. */
const uint64_t *space_peek(const struct space *space, uint64_t addr);
