// SPDX-License-Identifier: MIT OR GPL-2.0-only
/* The ioctls. Arguments are copied in before the device is locked, and out after. */
#include <linux/slab.h>
#include <linux/uaccess.h>

#include "module.h"

#define BACK_FLAGS (CTK_ZERO | CTK_AHEAD | CTK_NO_HUGE | CTK_USE_RESERVE)

static int why_to_user(struct ctk_ioc_why __user *to, const char *why, int err)
{
	struct ctk_ioc_why copy = {};

	strscpy(copy.text, why ?: "", sizeof(copy.text));
	return copy_to_user(to, &copy, sizeof(copy)) ? -EFAULT : err;
}

/* Whoever may write the device may attach it. */
static struct file *attach_device(int fd, const char **why)
{
	struct file *pm = fget(fd), *file;

	if (!pm)
		return ERR_PTR(-EBADF);
	if (!S_ISBLK(file_inode(pm)->i_mode) && !is_devdax(pm))
		file = ERR_PTR(-ENOTBLK);
	else if (~pm->f_mode & (FMODE_READ | FMODE_WRITE))
		file = ERR_PTR(-EACCES);
	else
		file = ctk_device_open(pm, why);
	fput(pm);
	return file;
}

long ctk_control_ioctl(struct file *control, unsigned int command, unsigned long argument)
{
	struct ctk_ioc_attach __user *user = (void __user *)argument;
	struct ctk_ioc_attach attach;
	const char *why = NULL;
	struct file *file;
	int fd;

	if (command != CTK_IOC_ATTACH)
		return -ENOTTY;
	if (copy_from_user(&attach, user, sizeof(attach)))
		return -EFAULT;
	file = attach.reserved ? ERR_PTR(-EINVAL) : attach_device(attach.fd, &why);
	if (IS_ERR(file))
		return why_to_user(&user->why, why, PTR_ERR(file));

	fd = get_unused_fd_flags(O_CLOEXEC);
	if (fd < 0)
		fput(file);
	else
		fd_install(fd, file);
	return fd;
}

static int ioctl_info(struct ctk_device *device, void __user *user)
{
	struct ctk_ioc_info info = {};
	int err = ctk_device_lock(device);

	if (err)
		return err;
	info.pages = device->ctk.pages;
	info.free_pages = ctk_free_pages(&device->ctk);
	info.virtual_size = device->ctk.virtual_size;
	info.small_mappings = device->small_mappings;
	info.huge_mappings = device->huge_mappings;
	ctk_device_unlock(device);
	return copy_to_user(user, &info, sizeof(info)) ? -EFAULT : 0;
}

static int range_from_user(const struct ctk_device *device, struct ctk_ioc_range *range,
			   const void __user *user, unsigned int known_flags)
{
	if (copy_from_user(range, user, sizeof(*range)))
		return -EFAULT;
	if (range->reserved || (range->flags & ~known_flags) || range->mapped_at % PAGE_SIZE ||
	    !ctk_range_valid(&device->ctk, range->addr, range->pages))
		return -EINVAL;
	return 0;
}

static int ioctl_back(struct ctk_device *device, const void __user *user)
{
	struct ctk_ioc_range range;
	int err = range_from_user(device, &range, user, BACK_FLAGS);

	if (!err)
		err = ctk_device_lock(device);
	if (err)
		return err;
	err = ctk_back_visibly(device, range.addr, range.pages, range.flags);
	ctk_device_unlock(device);

	if (!err && range.mapped_at)
		ctk_prefault(device, range.addr, range.pages, range.mapped_at);
	return err;
}

static int ioctl_release(struct ctk_device *device, const void __user *user)
{
	struct ctk_ioc_range range;
	int err = range_from_user(device, &range, user, 0);

	if (!err)
		err = range.mapped_at ? -EINVAL : ctk_device_lock(device);
	if (err)
		return err;
	ctk_unmap(device, range.addr, range.pages);
	err = CTK_CHANGE(device, ctk_release(&device->ctk, range.addr, range.pages));
	ctk_device_unlock(device);
	return err;
}

static s64 pswap_visibly(struct ctk_device *device, const struct ctk_ioc_pswap_two *given)
{
	const struct ctk_swap swaps[] = {{given->first.a, given->first.b, given->first.pages},
					 {given->a, given->b, given->pages}};
	s64 pairs;

	for (unsigned int i = 0; i < ARRAY_SIZE(swaps); i++) {
		if (!ctk_range_valid(&device->ctk, swaps[i].a, swaps[i].pages) ||
		    !ctk_range_valid(&device->ctk, swaps[i].b, swaps[i].pages))
			return -EINVAL;
		/* A thread that touches either range now faults, and waits for the swap to end. */
		ctk_unmap(device, swaps[i].a, swaps[i].pages);
		ctk_unmap(device, swaps[i].b, swaps[i].pages);
	}
	pairs = CTK_CHANGE(device, ctk_pswapv(&device->ctk, swaps, given->pages ? 2 : 1,
					      given->first.flag, given->first.flags));
	for (unsigned int i = 0; pairs >= 0 && i < ARRAY_SIZE(swaps); i++)
		ctk_follow(device, swaps[i].a, swaps[i].b, swaps[i].pages);
	return pairs;
}

/* @size tells whether a second pair of ranges follows. */
static int ioctl_pswap(struct ctk_device *device, struct ctk_ioc_pswap __user *user, size_t size)
{
	struct ctk_ioc_pswap_two given = {};
	s64 pairs;
	int err;

	/* Storing now makes sure that EFAULT does not come after a swap that took effect. */
	if (copy_from_user(&given, user, size) || put_user(0, &user->pairs))
		return -EFAULT;
	if (given.first.reserved || (given.first.flags & ~CTK_USE_RESERVE))
		return -EINVAL;

	err = ctk_device_lock(device);
	if (err)
		return err;
	pairs = pswap_visibly(device, &given);
	ctk_device_unlock(device);
	return pairs < 0 ? pairs : put_user(pairs, &user->pairs);
}

static int ioctl_check(struct ctk_device *device, struct ctk_ioc_why __user *user)
{
	void *scratch = kvmalloc(ctk_state_size(&device->ctk), GFP_KERNEL | __GFP_NOWARN);
	int err = scratch ? ctk_device_lock(device) : -ENOMEM;
	const char *why = NULL;

	if (!err) {
		err = CTK_CHANGE(device, ctk_check(&device->ctk, scratch));
		why = err == -EUCLEAN ? device->ctk.why : NULL;
		ctk_device_unlock(device);
	}
	kvfree(scratch);
	return why_to_user(user, why, err);
}

static int ioctl_retire(struct ctk_device *device, const u64 __user *user)
{
	u64 page;
	int err = get_user(page, user);

	if (!err)
		err = page % CTK_PAGE || page / CTK_PAGE >= device->ctk.pages
			      ? -EINVAL
			      : ctk_device_lock(device);
	if (err)
		return err;
	ctk_media_retire(device, page);
	ctk_device_unlock(device);
	return 0;
}

long ctk_device_ioctl(struct file *file, unsigned int command, unsigned long argument)
{
	struct ctk_device *device = file->private_data;
	void __user *user = (void __user *)argument;

	switch (command) {
	case CTK_IOC_INFO:
		return ioctl_info(device, user);
	case CTK_IOC_BACK:
		return ioctl_back(device, user);
	case CTK_IOC_RELEASE:
		return ioctl_release(device, user);
	case CTK_IOC_PSWAP:
		return ioctl_pswap(device, user, sizeof(struct ctk_ioc_pswap));
	case CTK_IOC_PSWAP_TWO:
		return ioctl_pswap(device, user, sizeof(struct ctk_ioc_pswap_two));
	case CTK_IOC_CHECK:
		return ioctl_check(device, user);
	case CTK_IOC_RETIRE:
		return ioctl_retire(device, user);
	default:
		return -ENOTTY;
	}
}
