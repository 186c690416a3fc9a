// SPDX-License-Identifier: MIT OR GPL-2.0-only
/* Attaching a PM device: claiming it, reaching its memory, and recovering ctk on it. */
#include <linux/badblocks.h>
#include <linux/module.h>
#include <linux/mount.h>
#include <linux/pseudo_fs.h>
#include <linux/slab.h>

#include "module.h"

#define CTK_INODES_MAGIC 0x63746b69

static LIST_HEAD(devices);
static DEFINE_MUTEX(devices_lock);
static struct vfsmount *inodes; /* mounted while any device is attached */
static int inodes_pins;

static int inodes_init_context(struct fs_context *context)
{
	return init_pseudo(context, CTK_INODES_MAGIC) ? 0 : -ENOMEM;
}

/* A closing file lets go of the module before its mount, so the mount must hold the module too. */
static struct file_system_type inodes_type = {
	.owner = THIS_MODULE,
	.name = "ctk",
	.init_fs_context = inodes_init_context,
	.kill_sb = kill_anon_super,
};

int ctk_device_lock(struct ctk_device *device)
{
	mutex_lock(&device->lock);
	device->dax_read_id = dax_read_lock();
	if (!device->devdax && !dax_alive(device->dax)) { /* devdax cannot be taken from us. */
		ctk_device_unlock(device);
		return -ENXIO;
	}
	if (device->media.list && READ_ONCE(device->media.list->count))
		ctk_media_read_list(device);
	return 0;
}

void ctk_device_unlock(struct ctk_device *device)
{
	if (unlikely(device->media.failed))
		ctk_media_settle(device);
	dax_read_unlock(device->dax_read_id);
	mutex_unlock(&device->lock);
}

static void device_free(struct ctk_device *device)
{
	ctk_media_end(device);
	kvfree(device->ctk.state);
	if (device->zeros)
		__free_page(device->zeros);
	if (device->inode) {
		iput(device->inode);
		simple_release_fs(&inodes, &inodes_pins);
	}
	ctk_devdax_let_go(device);
	if (device->claim) {
		/* mkfs and fsck go through the page cache, which has not seen our stores. */
		invalidate_bdev(bdev_claimed(device->claim));
		bdev_unclaim(device->claim);
	}
	kfree(device);
}

/* Finds the memory of a block device that is locked, and returns its pages. */
static long block_access(struct ctk_device *device, u64 start)
{
	long wanted = bdev_nr_bytes(bdev_claimed(device->claim)) >> PAGE_SHIFT;
	/* A range with a bad block is refused. A disk that lists those is in one piece. */
	long asked = device->media.list ? 1 : wanted;
	void *image;
	long pages =
		dax_access(device->dax, start >> PAGE_SHIFT, asked, &image, &device->first_frame);

	if (pages < 0)
		return -EIO;
	/* It is short if the device is not in one piece. */
	return pages >= asked && pfn_valid(device->first_frame) ? wanted : -ENODEV;
}

/* As ctk_devdax_hold(). */
static long block_hold(struct ctk_device *device)
{
	bdev_claim_t *claim = bdev_claim(device->dev, device);
	long result;
	u64 start;

	if (IS_ERR(claim))
		return PTR_ERR(claim);
	device->claim = claim;
	if (bdev_read_only(bdev_claimed(claim)))
		return -EROFS;
	device->dax = ctk_media_get_dax(device, bdev_claimed(claim), &start);
	/* On DAX that is not synchronous, such as virtio-pmem, a flushed line is not durable. */
	if (!device->dax || !dax_synchronous(device->dax) || start % PAGE_SIZE)
		return -ENODEV;

	result = sync_blockdev(bdev_claimed(claim));
	if (!result)
		result = ctk_device_lock(device);
	if (result)
		return result;
	result = block_access(device, start);
	ctk_device_unlock(device);
	return result;
}

static int device_recover(struct ctk_device *device, u64 pages)
{
	struct ctk *ctk = &device->ctk;
	int err = ctk_open(ctk, pfn_to_kaddr(device->first_frame), pages << PAGE_SHIFT);

	if (!err) {
		ctk->bad = kvzalloc(ctk_bad_size(ctk->pages), GFP_KERNEL | __GFP_NOWARN);
		ctk_media_read_list(device);
		ctk->state = kvzalloc(ctk_state_size(ctk), GFP_KERNEL | __GFP_NOWARN);
		err = ctk->bad && ctk->state ? CTK_CHANGE(device, ctk_recover(ctk)) : -ENOMEM;
	}
	if (!device->media.stopped)
		return err;
	ctk->why = "its superblock, its page table or the log of that has a bad page";
	return -EIO;
}

static int device_make_inode(struct ctk_device *device)
{
	int err = simple_pin_fs(&inodes_type, &inodes, &inodes_pins);
	struct inode *inode;

	if (err)
		return err;
	inode = alloc_anon_inode(inodes->mnt_sb);
	if (IS_ERR(inode)) {
		simple_release_fs(&inodes, &inodes_pins);
		return PTR_ERR(inode);
	}
	inode_prepare_for_mapping(inode);
	device->inode = inode;
	return 0;
}

static int device_setup(struct ctk_device *device, struct file *pm)
{
	long pages = is_devdax(pm) ? ctk_devdax_hold(device, pm) : block_hold(device);
	int err;

	if (pages < 0)
		return (int)pages;
	device->zeros = alloc_page(GFP_KERNEL | __GFP_ZERO);
	if (!device->zeros)
		return -ENOMEM;

	err = device_make_inode(device);
	if (err)
		return err;
	ctk_media_start(device, pages);
	err = ctk_device_lock(device);
	if (err)
		return err;
	err = device_recover(device, pages);
	ctk_device_unlock(device);
	return err;
}

/* Under devices_lock. */
static struct ctk_device *device_find_or_attach(struct file *pm, const char **why)
{
	dev_t dev = file_inode(pm)->i_rdev;
	struct ctk_device *device;
	int err;

	list_for_each_entry(device, &devices, link) {
		if (device->dev == dev && is_devdax(pm) == !!device->devdax)
			return device;
	}

	device = kzalloc(sizeof(*device), GFP_KERNEL);
	if (!device)
		return ERR_PTR(-ENOMEM);
	device->dev = dev;
	mutex_init(&device->lock);
	INIT_LIST_HEAD(&device->followers);
	err = device_setup(device, pm);
	if (err) {
		*why = device->ctk.why;
		device_free(device);
		return ERR_PTR(err);
	}
	list_add(&device->link, &devices);
	return device;
}

static void device_put(struct ctk_device *device)
{
	mutex_lock(&devices_lock);
	if (!--device->users) {
		list_del(&device->link);
		device_free(device);
	}
	mutex_unlock(&devices_lock);
}

/* A mapping holds its file, so none is left when the last file goes. */
static int device_release(struct inode *inode, struct file *file)
{
	device_put(file->private_data);
	return 0;
}

static const struct file_operations device_operations = {
	.owner = THIS_MODULE,
	.release = device_release,
	.unlocked_ioctl = ctk_device_ioctl,
	.mmap = ctk_mmap,
	.fsync = noop_fsync, /* msync asks for it. */
	.get_unmapped_area = thp_get_unmapped_area,
};

struct file *ctk_device_open(struct file *pm, const char **why)
{
	struct ctk_device *device;
	struct file *file;

	mutex_lock(&devices_lock);
	device = device_find_or_attach(pm, why);
	if (!IS_ERR(device))
		device->users++;
	mutex_unlock(&devices_lock);
	if (IS_ERR(device))
		return ERR_CAST(device);

	/* The file takes over a reference to the inode and one to the module. */
	ihold(device->inode);
	file = alloc_file_pseudo(device->inode, inodes, "ctk", O_RDWR | O_LARGEFILE,
				 &device_operations);
	if (IS_ERR(file)) {
		iput(device->inode);
		device_put(device);
		return file;
	}
	__module_get(THIS_MODULE);
	file->private_data = device;
	return file;
}
