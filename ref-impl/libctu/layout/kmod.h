/* SPDX-License-Identifier: MIT */
/* What the kmod back end needs of the module. host/kmod.c gets it from the kernel. */
#pragma once

#include "backend.h"
#include "kmod/ctk_ioctl.h"

struct kmod_link {
	/* A command of ctk_ioctl.h on the device. Gives 0 or a negative errno. */
	int (*ioctl)(const struct ctu_fs *fs, unsigned long command, void *argument);
	uint8_t *window;          /* the data partition */
	uint8_t *metadata_window; /* the first CTU_METADATA_END bytes of the other */
	struct ctk_ioc_why why;
};

/* Has a mount that was prepared, but not yet attached, use the module. */
void kmod_take_over(struct ctu_fs *fs, struct kmod_link *module);
