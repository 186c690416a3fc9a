// SPDX-License-Identifier: MIT
#include "fields.h"
#include "ctk/format.h"
#include "libctu/layout/format.h"

#define FIELD(type, member, name, radix)                                                           \
	{name, offsetof(struct type, member), sizeof(((struct type *)0)->member), radix}

/* Of two rows that overlap, the narrower comes first. */

const struct field fields_of_ctk_super[] = {
	FIELD(ctk_super, magic, "magic number", 0),
	FIELD(ctk_super, version, "version", 10),
	FIELD(ctk_super, top_level, "top level", 10),
	FIELD(ctk_super, pages, "page count", 10),
	FIELD(ctk_super, uuid, "UUID", 0),
	FIELD(ctk_super, compat_features, "compatible features", 16),
	FIELD(ctk_super, incompat_features, "incompatible features", 16),
	FIELD(ctk_super, checksum, "checksum", 16),
	{0},
};

const struct field fields_of_ctk_log[] = {
	FIELD(ctk_log_page, commit, "commit word", 16),
	FIELD(ctk_log_page, part.next, "link to the next page", 16),
	FIELD(ctk_log_page, part.used, "length", 10),
	FIELD(ctk_log_page, part, "records", 0),
	{0},
};

const struct field fields_of_fs_super[] = {
	FIELD(ctu_super, magic, "magic number", 0),
	FIELD(ctu_super, compat_features, "compatible features", 16),
	FIELD(ctu_super, incompat_features, "incompatible features", 16),
	FIELD(ctu_super, hash_seed, "hash seed", 16),
	FIELD(ctu_super, inodes, "inode count", 10),
	FIELD(ctu_super, slots, "slot count", 10),
	FIELD(ctu_super, checksum, "checksum", 16),
	FIELD(ctu_super, mounted, "mounted mark", 10),
	{0},
};

const struct field fields_of_slot[] = {
	FIELD(ctu_slot, committed, "commit word", 10),
	FIELD(ctu_slot, log.checksum, "checksum", 16),
	FIELD(ctu_slot, log.count, "record count", 10),
	FIELD(ctu_slot, log, "records", 0),
	{"data", CTK_PAGE, CTU_SLOT_DATA, 0},
	{0},
};

const struct field fields_of_inode[] = {
	FIELD(ctu_inode, size, "size", 10),
	FIELD(ctu_inode, partition, "partition", 16),
	FIELD(ctu_inode, mtime, "mtime", 10),
	FIELD(ctu_inode, ctime, "ctime", 10),
	FIELD(ctu_inode, mode, "mode", 8),
	FIELD(ctu_inode, nlink, "link count", 10),
	FIELD(ctu_inode, uid, "owner", 10),
	FIELD(ctu_inode, gid, "group", 10),
	FIELD(ctu_inode, atime, "atime", 10),
	FIELD(ctu_inode, parent, "parent", 10),
	FIELD(ctu_inode, entries, "entry count", 10),
	FIELD(ctu_inode, kept, "end of the kept pages", 10),
	{0},
};

const struct field fields_of_header[] = {
	FIELD(ctu_header_page, split, "split level", 10),
	FIELD(ctu_header_page, bitmap, "bitmap", 16),
	FIELD(ctu_header_page, children, "header", 16),
	{0},
};

const struct field fields_of_entry[] = {
	FIELD(ctu_entry, key, "key", 16),
	FIELD(ctu_entry, ino, "inode number", 10),
	FIELD(ctu_entry, type, "type", 10),
	FIELD(ctu_entry, len, "name length", 10),
	{"name", offsetof(struct ctu_entry, name), CTK_PAGE, 0},
	{0},
};

const struct field *field_at(const struct field *fields, uint64_t offset, uint64_t len)
{
	for (; fields->name; fields++) {
		if (offset >= fields->offset && offset + len <= fields->offset + fields->size)
			return fields;
	}
	return NULL;
}
