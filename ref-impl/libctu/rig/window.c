// SPDX-License-Identifier: MIT
/*
 * A stand-in for kmod/, so that layout/kmod.c, and all that libctu does with a window, can be
 * crashed in process. It answers the module's ioctls with the same ctk, behind one lock.
 *
 * The module fills a process's page table at each fault. Here the windows are brought up to date
 * after each change of the PPT instead, and only a store to a hole faults. No process can tell.
 */
#include <stdio.h>

#include "libctu/layout/kmod.h"
#include "libctu/mount/mount.h"
#include "window.h"

/* Between the two windows, so that running off the first does not lead into the second. */
#define WINDOW_GAP (1ULL << 30)

struct rig_module {
	struct kmod_link link;
	struct rig_kernel kernel;
	struct ctu_env env;
	struct ctu_lock lock;
	struct ctk ctk;
};

static void module_enter(struct rig_module *module)
{
	module->kernel.enter(module->kernel.context);
	module->env.lock(module->env.context, &module->lock);
}

static void module_leave(struct rig_module *module)
{
	module->env.unlock(module->env.context, &module->lock);
	module->kernel.leave(module->kernel.context);
}

/* Has the window at @at show [addr, end) as the PPT maps it. */
static void window_show(const struct rig_module *module, uint8_t *at, uint64_t addr, uint64_t end)
{
	module->kernel.map(module->kernel.context, at, NULL, end - addr);
	for (uint64_t run; addr < end; addr += run, at += run) {
		const uint8_t *memory;

		run = end - addr;
		memory = ctk_resolve(&module->ctk, addr, &run);
		if (memory)
			module->kernel.map(module->kernel.context, at, memory, run);
	}
}

static void module_show(const struct rig_module *module, uint64_t addr, uint64_t pages)
{
	uint64_t data_at = module->ctk.virtual_size / 2;
	uint64_t end = addr + pages * CTK_PAGE;

	if (addr < CTU_METADATA_END)
		window_show(module, module->link.metadata_window + addr, addr,
			    min64(end, CTU_METADATA_END));
	addr = max64(addr, data_at);
	if (addr < end)
		window_show(module, module->link.window + (addr - data_at), addr, end);
}

static int module_back(struct rig_module *module, const struct ctk_ioc_range *range)
{
	int err = ctk_back(&module->ctk, range->addr, range->pages, range->flags);

	if (!err)
		module_show(module, range->addr, range->pages);
	return err;
}

static int module_release(struct rig_module *module, const struct ctk_ioc_range *range)
{
	int err = ctk_release(&module->ctk, range->addr, range->pages);

	if (!err)
		module_show(module, range->addr, range->pages);
	return err;
}

static int module_pswap(struct rig_module *module, struct ctk_ioc_pswap *first,
			const struct ctk_swap *second)
{
	const struct ctk_swap swaps[] = {{first->a, first->b, first->pages}, *second};
	unsigned int count = second->pages ? 2 : 1;
	int64_t pairs = first->flags & ~CTK_USE_RESERVE
				? -EINVAL
				: ctk_pswapv(&module->ctk, swaps, count, first->flag, first->flags);

	for (unsigned int i = 0; pairs >= 0 && i < count; i++) {
		module_show(module, swaps[i].a, swaps[i].pages);
		module_show(module, swaps[i].b, swaps[i].pages);
	}
	first->pairs = pairs < 0 ? 0 : pairs;
	return pairs < 0 ? (int)pairs : 0;
}

static int module_check(struct rig_module *module, struct ctk_ioc_why *why)
{
	void *scratch = module->env.alloc(module->env.context, ctk_state_size(&module->ctk));
	int err = scratch ? ctk_check(&module->ctk, scratch) : -ENOMEM;

	(void)snprintf(why->text, sizeof(why->text), "%s", err == -EUCLEAN ? module->ctk.why : "");
	module->env.free(module->env.context, scratch);
	return err;
}

static int module_dispatch(struct rig_module *module, unsigned long command, void *argument)
{
	const struct ctk_ioc_pswap_two *two = argument;

	switch (command) {
	case CTK_IOC_INFO:
		*(struct ctk_ioc_info *)argument =
			(struct ctk_ioc_info){.pages = module->ctk.pages,
					      .free_pages = ctk_free_pages(&module->ctk),
					      .virtual_size = module->ctk.virtual_size};
		return 0;
	case CTK_IOC_BACK:
		return module_back(module, argument);
	case CTK_IOC_RELEASE:
		return module_release(module, argument);
	case CTK_IOC_PSWAP:
		return module_pswap(module, argument, &(struct ctk_swap){0});
	case CTK_IOC_PSWAP_TWO:
		return module_pswap(module, argument,
				    &(struct ctk_swap){two->a, two->b, two->pages});
	case CTK_IOC_CHECK:
		return module_check(module, argument);
	default:
		return -ENOTTY;
	}
}

static int module_ioctl(const struct ctu_fs *fs, unsigned long command, void *argument)
{
	struct rig_module *module = (struct rig_module *)fs->module;
	int err;

	module_enter(module);
	err = module_dispatch(module, command, argument);
	module_leave(module);
	return err;
}

/* A store to a hole gets a zeroed page. On a full image it gets none, and so a signal. */
static void module_fault(struct kmod_link *link, const uint8_t *page)
{
	struct rig_module *module = (struct rig_module *)link;
	struct ctk_ioc_range range = {
		.addr = page - link->metadata_window, .pages = 1, .flags = CTK_ZERO};

	if (page >= link->window)
		range.addr = module->ctk.virtual_size / 2 + (page - link->window);
	else if (range.addr >= CTU_METADATA_END)
		return;
	module_enter(module);
	module_back(module, &range);
	module_leave(module);
}

static int module_recover(struct rig_module *module, void *image, uint64_t size)
{
	int err = ctk_open(&module->ctk, image, size);

	if (err)
		return err;
	module->ctk.state = module->env.alloc(module->env.context, ctk_state_size(&module->ctk));
	if (!module->ctk.state)
		return -ENOMEM;
	/* Unlike a device, this image may come from an embedded ctk whose process died in it. */
	ctk_write_back(&module->ctk);
	return ctk_recover(&module->ctk);
}

int rig_attach_module(void *image, uint64_t size, const struct ctu_env *env,
		      const struct rig_kernel *kernel, struct kmod_link **out,
		      struct ctu_error *error)
{
	struct rig_module *module = env->alloc(env->context, sizeof(*module));
	int err;

	if (!module)
		return mount_refuse(error, -ENOMEM, "");
	module->kernel = *kernel;
	module->env = *env;
	env->lock_init(env->context, &module->lock);
	err = module_recover(module, image, size);
	if (err)
		return mount_refuse(error, err, module->ctk.why);

	module->link.ioctl = module_ioctl;
	module->link.metadata_window = kernel->reserve(
		kernel->context, CTU_METADATA_END + WINDOW_GAP + module->ctk.virtual_size / 2,
		module_fault, &module->link);
	module->link.window = module->link.metadata_window + CTU_METADATA_END + WINDOW_GAP;
	module_show(module, 0, module->ctk.virtual_size / CTK_PAGE);
	*out = &module->link;
	return 0;
}
