/* SPDX-License-Identifier: MIT */
/* The ctk module and its windows, for an image in memory. */
#pragma once

#include "ctu_env.h"

#ifdef __cplusplus
extern "C" {
#endif

struct kmod_link;

/* What the module has from the kernel and the MMU. */
struct rig_kernel {
	void *context;
	/* @size addresses, all one hole. A store to a hole calls @on_hole first, with its page. */
	uint8_t *(*reserve)(void *context, uint64_t size,
			    void (*on_hole)(struct kmod_link *module, const uint8_t *page),
			    struct kmod_link *module);
	/* Has whole pages at @at show @memory, which lies in the image; or zeros, if that is NULL.
	 */
	void (*map)(void *context, uint8_t *at, const uint8_t *memory, uint64_t len);
	/* No process dies between these two. */
	void (*enter)(void *context);
	void (*leave)(void *context);
};

/*
 * As CTK_IOC_ATTACH and the mappings that follow it: recovers ctk, and shows its pages in the
 * windows. All mounts of the image then share *@module, whose memory is @env's.
 */
int rig_attach_module(void *image, uint64_t size, const struct ctu_env *env,
		      const struct rig_kernel *kernel, struct kmod_link **module,
		      struct ctu_error *error);

#ifdef __cplusplus
}
#endif
