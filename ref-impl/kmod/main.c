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

static int __init ctk_init(void)
{
	int err = ctk_devices_init();

	if (err)
		return err;
	err = misc_register(&control);
	if (err)
		ctk_devices_exit();
	return err;
}

static void __exit ctk_exit(void)
{
	misc_deregister(&control);
	ctk_devices_exit();
}

module_init(ctk_init);
module_exit(ctk_exit);
MODULE_DESCRIPTION("ctFS's persistent page table and pswap");
MODULE_LICENSE("Dual MIT/GPL");
