// SPDX-License-Identifier: MIT
/* What inspect.ctfs prints. All that it knows of the format comes from the atlas. */
#include <stdlib.h>

#include "ctk/format.h"
#include "inspect.h"
#include "libctu/atlas/fields.h"

static void print_value(FILE *out, const void *at, uint64_t len, int radix)
{
	uint64_t value = 0;

	memcpy(&value, at, len);
	fprintf(out, radix == 8 ? "%#" PRIo64 : radix == 10 ? "%" PRId64 : "%#" PRIx64, value);
}

static void print_name(FILE *out, const char *name, size_t len)
{
	for (size_t done = 0, part; done < len; done += part) {
		char text[6 * CTU_NAME_MAX + 1];
		struct words words = words_in(text, sizeof(text));

		part = min64(len - done, CTU_NAME_MAX);
		words_add_name(&words, name + done, part);
		fputs(text, out);
	}
}

static uint64_t offset_of(const struct atlas *atlas, const void *memory)
{
	return (const uint8_t *)memory - atlas->fs.ctk.image;
}

/* A row: the first and the last byte, and what they hold. */
static void print_range(FILE *out, const struct atlas *atlas, uint64_t offset, uint64_t len,
			const char *what)
{
	char range[48], text[ATLAS_TEXT];
	int radix;

	if (!what)
		atlas_name(atlas, offset, len, text, sizeof(text), &radix);
	snprintf(range, sizeof(range), "0x%" PRIx64 "..0x%" PRIx64, offset, offset + len - 1);
	fprintf(out, "  %-24s %s\n", range, what ? what : text);
}

/* ---- The layout ---- */

/* Pages of one kind that follow each other share a row. An address stands for a kind. */
static uint64_t kind_of_page(const struct atlas *atlas, uint64_t offset)
{
	const struct ctu_fs *fs = &atlas->fs;
	uint64_t addr = atlas_page_address(atlas, offset);
	unsigned int use = atlas_page_use(atlas, offset);
	uint64_t ino = atlas_owner(atlas, addr);

	if (use != PAGE_MAPPED || !atlas->has_files)
		return min64(use, PAGE_TABLE);
	if (ino && !S_ISDIR(atlas_inode(atlas, ino)->mode))
		addr = partition_address(atlas_inode(atlas, ino)->partition);
	else if (addr >= CTU_SLOTS_AT && addr < fs->bitmap_at)
		addr -= (addr - CTU_SLOTS_AT) % CTU_SLOT_SIZE;
	else if (addr >= fs->bitmap_at && addr < CTU_STAGING_AT)
		addr = addr < fs->inodes_at ? fs->bitmap_at : fs->inodes_at;
	else if (addr >= CTU_STAGING_AT && addr < CTU_METADATA_END)
		addr = align_down(addr, CTU_STAGING_SIZE);
	return addr + PAGE_MAPPED;
}

static bool page_continues(const struct atlas *atlas, uint64_t offset)
{
	uint64_t before = offset - CTK_PAGE;

	return kind_of_page(atlas, offset) == kind_of_page(atlas, before) &&
	       (atlas_page_use(atlas, offset) != PAGE_MAPPED ||
		atlas_page_address(atlas, offset) == atlas_page_address(atlas, before) + CTK_PAGE);
}

static void print_summary(FILE *out, const struct atlas *atlas)
{
	const struct ctu_fs *fs = &atlas->fs;
	uint64_t free_pages = 0, used = 0;
	char text[ATLAS_TEXT];
	const char *function;
	int step = atlas_next_step(atlas, text, sizeof(text));

	for (uint64_t page = 0; page < fs->pages; page++)
		free_pages += atlas_page_use(atlas, page * CTK_PAGE) == PAGE_FREE;
	for (uint64_t ino = CTU_ROOT_INO; ino < atlas->paths.end; ino++)
		used += atlas_inode(atlas, ino) != NULL;

	fprintf(out, "pages     %" PRIu64 " of 4 KiB, %" PRIu64 " free; top level L%u\n", fs->pages,
		free_pages, fs->top_level);
	if (atlas->has_files) {
		fprintf(out, "inodes    %" PRIu64 ", %" PRIu64 " in use; %u log slots\n",
			fs->inodes, used, fs->slots);
		fprintf(out, "state     %s\n",
			((const struct ctu_super *)space_at(fs, 0))->mounted
				? "not unmounted, so a mount will recover it"
				: "unmounted");
	} else {
		fputs("state     ctU's superblock is missing or damaged, so no file is known\n",
		      out);
	}
	if (step >= 0)
		fprintf(out, "next      %s: %s\n", atlas_step(step, &function), text);
}

void inspect_layout(FILE *out, const struct atlas *atlas)
{
	uint64_t end = atlas->fs.pages * CTK_PAGE;

	print_summary(out, atlas);
	fputs("\n", out);
	for (uint64_t start = 0, next; start < end; start = next) {
		unsigned int use = atlas_page_use(atlas, start);
		const char *what = use == PAGE_LOG ? "the page table's log" : NULL;

		for (next = start + CTK_PAGE; next < end && page_continues(atlas, next);)
			next += CTK_PAGE;
		print_range(out, atlas, start, next - start,
			    use >= PAGE_TABLE ? "page tables" : what);
	}
}

/* ---- An offset ---- */

/* A number is named whole, and shown, from any of its bytes. The widest that fits is taken. */
void inspect_offset(FILE *out, const struct atlas *atlas, uint64_t offset)
{
	bool inside = offset / CTK_PAGE < atlas->fs.pages;
	char text[ATLAS_TEXT];
	uint64_t len = 2 * sizeof(uint64_t);
	uint64_t addr, ino;
	int radix = 0;

	while (!radix && (len /= 2))
		atlas_name(atlas, align_down(offset, len), len, text, sizeof(text), &radix);
	fprintf(out, "0x%" PRIx64 ": %s", offset, text);
	if (radix) {
		fputs(" = ", out);
		print_value(out, atlas->fs.ctk.image + align_down(offset, len), len, radix);
	}
	fputs("\n", out);
	if (!inside || atlas_page_use(atlas, offset) != PAGE_MAPPED)
		return;

	addr = atlas_page_address(atlas, offset) + offset % CTK_PAGE;
	ino = atlas_owner(atlas, addr);
	fprintf(out, "  at address 0x%" PRIx64, addr);
	if (ino) {
		const struct ctu_inode *inode = atlas_inode(atlas, ino);

		fprintf(out, ", in inode %" PRIu64 "%s", ino,
			addr - partition_address(inode->partition) >= inode->size ? ", past its end"
										  : "");
	}
	fputs("\n", out);
}

/* ---- A path ---- */

static const struct ctu_entry *find_entry(const struct atlas *atlas, uint64_t dir, const char *name,
					  size_t len)
{
	struct dir_scan scan = dir_scan_new(&atlas->fs);
	const struct ctu_entry *entry;

	dir_scan_start(&scan, dir);
	while ((entry = dir_scan_next(&scan))) {
		if (entry->len == len && memcmp(entry->name, name, len) == 0)
			break;
	}
	return entry;
}

static uint64_t refuse_path(FILE *out, const char *path, const char *end, const char *why)
{
	print_name(out, path, end - path);
	fprintf(out, "%s\n", why);
	return 0;
}

/* The inode, or 0. Symbolic links are not followed. */
static uint64_t find_path(FILE *out, const struct atlas *atlas, const char *path)
{
	uint64_t ino = CTU_ROOT_INO;
	const char *end = path;

	if (!*path)
		return refuse_path(out, path, end, "the path is empty; the root is /");
	if (!atlas->has_files)
		return refuse_path(out, path, end, "ctU's superblock is missing or damaged");
	for (const char *name; *(name = end + strspn(end, "/"));) {
		const struct ctu_inode *dir = node_of(&atlas->fs, ino).inode;
		size_t len = strcspn(name, "/");
		const struct ctu_entry *entry = find_entry(atlas, ino, name, len);

		if (!dir || !S_ISDIR(dir->mode))
			return refuse_path(out, path, end,
					   dir && S_ISLNK(dir->mode)
						   ? " is a symbolic link, which is not followed"
						   : " is not a directory");
		end = name + len;
		if (len <= 2 && strspn(name, ".") == len) {
			if (len == 2 && ino != CTU_ROOT_INO)
				ino = atlas->paths.links[ino].parent;
		} else if (!entry) {
			return refuse_path(out, path, end, ": no such file in the image");
		} else if (!paths_lead_to(&atlas->paths, entry->ino)) {
			return refuse_path(out, path, end, ": its entry leads to no inode");
		} else {
			ino = entry->ino;
		}
	}
	return ino;
}

static void print_inode(FILE *out, const struct atlas *atlas, const struct ctu_inode *inode)
{
	print_range(out, atlas, offset_of(atlas, inode), sizeof(*inode), NULL);
	for (const struct field *field = fields_of_inode; field->name; field++) {
		const char *at = (const char *)inode + field->offset;

		fprintf(out, "    0x%-20" PRIx64 "   %s", offset_of(atlas, at), field->name);
		if (field->radix && field->size <= sizeof(uint64_t)) {
			fputs(" = ", out);
			print_value(out, at, field->size, field->radix);
		}
		fputs("\n", out);
	}
}

/* Every name of it, as it may have hard links. */
static void print_entries(FILE *out, const struct atlas *atlas, uint64_t ino)
{
	struct dir_scan scan = dir_scan_new(&atlas->fs);

	for (uint64_t dir = CTU_ROOT_INO; dir; dir = atlas->paths.links[dir].next) {
		const struct ctu_entry *entry;

		dir_scan_start(&scan, dir);
		while ((entry = dir_scan_next(&scan))) {
			if (entry->ino == ino)
				print_range(out, atlas, offset_of(atlas, entry),
					    sizeof(*entry) + entry->len, NULL);
		}
	}
}

/* The bytes from @addr on that follow each other in the image too; or the hole there. */
static const uint8_t *run_at(const struct ctu_fs *fs, uint64_t addr, uint64_t end, uint64_t *len)
{
	const uint8_t *first = space_at(fs, addr);

	for (*len = 0; addr + *len < end;) {
		uint64_t part = end - addr - *len;

		if (fs->backend->resolve(fs, addr + *len, &part) != (first ? first + *len : NULL))
			break;
		*len += part;
	}
	return first;
}

static void print_pages(FILE *out, const struct atlas *atlas, const struct ctu_inode *inode)
{
	uint64_t start = partition_address(inode->partition);
	uint64_t end = partition_end(inode->partition);

	for (uint64_t addr = start, len; addr < end; addr += len) {
		const uint8_t *memory = run_at(&atlas->fs, addr, end, &len);

		if (memory && S_ISDIR(inode->mode))
			len = CTK_PAGE;
		if (memory)
			print_range(out, atlas, offset_of(atlas, memory), len, NULL);
		else if (S_ISREG(inode->mode) && addr - start < inode->size)
			fprintf(out, "  %-24s bytes %" PRIu64 "..%" PRIu64 "\n", "a hole",
				addr - start, min64(addr - start + len, inode->size) - 1);
	}
}

bool inspect_path(FILE *out, const struct atlas *atlas, const char *path)
{
	uint64_t ino = find_path(out, atlas, path);
	const struct ctu_inode *inode;
	const char *fault;

	if (!ino)
		return false;
	inode = node_of(&atlas->fs, ino).inode;
	fault = inode ? inode_fault(&atlas->fs, inode) : "its page of the table is missing";

	print_name(out, path, strlen(path));
	fprintf(out, ": inode %" PRIu64, ino);
	if (fault)
		fprintf(out, ", damaged: %s", fault);
	else if (!atlas_inode(atlas, ino))
		fputs(", which is marked as free", out);
	else
		fprintf(out, ", a %s of %" PRIu64 " bytes",
			S_ISDIR(inode->mode)   ? "directory"
			: S_ISLNK(inode->mode) ? "symbolic link"
					       : "regular file",
			inode->size);
	if (inode && partition_is_credible(&atlas->fs, inode))
		fprintf(out, ", in the L%u partition at %#" PRIx64,
			partition_level(inode->partition), partition_address(inode->partition));
	fputs("\n", out);

	print_entries(out, atlas, ino);
	if (inode)
		print_inode(out, atlas, inode);
	if (inode && partition_is_credible(&atlas->fs, inode))
		print_pages(out, atlas, inode);
	return true;
}
