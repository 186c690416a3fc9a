// SPDX-License-Identifier: MIT OR GPL-2.0-only
/* The ctk module: ctFS's virtual range as memory that processes map. ctk_ioctl.h describes it. */
#include <linux/miscdevice.h>
#include <linux/module.h>

#include "module.h"

static const struct file_operations control_operations = {
	.owner = THIS_MODULE,
	.unlocked_ioctl = ctk_control_ioctl,
};

static struct miscdevice control = {
	.minor = MISC_DYNAMIC_MINOR,
	.name = "ctk",
	.fops = &control_operations,
};

module_misc_device(control);
MODULE_DESCRIPTION("ctFS's persistent page table and pswap");
MODULE_LICENSE("Dual MIT/GPL");
