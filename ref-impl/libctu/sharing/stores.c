// SPDX-License-Identifier: MIT
#include "stores.h"
#include "ctk/hash.h"

#define CHEAP_PAGES 256U
#define MOST_PAGES 65536U
/* So that looks take a few hundredths of a program's time, however often it calls stat. */
#define PAGES_PER_MS_OF_REST 64U
#define NS_PER_MS 1000000
#define LANES 8U

static uint64_t digest_run(const uint64_t *words, uint64_t count, uint64_t seed)
{
	uint64_t lanes[LANES] = {0};

	for (uint64_t at = 0; at < count; at += LANES) {
#pragma GCC unroll 8
		for (unsigned int i = 0; i < LANES; i++) {
			uint64_t mixed =
				(lanes[i] ^ __atomic_load_n(&words[at + i], __ATOMIC_RELAXED)) *
				0x9e3779b97f4a7c15ULL;

			lanes[i] = mixed ^ mixed >> 32;
		}
	}
	return ctk_hash(lanes, sizeof(lanes), seed);
}

struct digest {
	const uint64_t *page;
	uint64_t offset;
	uint64_t value;
};

static void digest_page(void *argument)
{
	struct digest *digest = argument;
	const size_t words = CTK_PAGE / sizeof(*digest->page);

	if (digest->page && pm_skip_zeros(digest->page, words) < words)
		digest->value = digest_run(digest->page, words, digest->value + digest->offset);
}

/* Never 0. A bad page or one of zeros counts as a hole, and where pages lie counts for nothing. */
static uint32_t stores_digest(const struct ctu_fs *fs, uint64_t file, uint64_t start, uint64_t end)
{
	struct digest digest = {0};

	for (uint64_t at = file + start; (at = space_seek(fs, at, file + end, true)) < file + end;
	     at += CTK_PAGE) {
		digest.page = space_at(fs, at);
		digest.offset = at - file;
		if (!space_is_bad(fs, at, at + CTK_PAGE))
			(void)pm_try(digest_page, &digest);
	}
	return (uint32_t)digest.value | 1;
}

int stores_begin(struct call *call, const struct node *node, struct resource *mapping)
{
	uint64_t *marks = &call->fs->uses[node->ino].key;

	shared_store(marks, shared_load(marks) | USES_UNFLUSHED);
	mapping->mapping.digest = 0;
	mapping->mapping.storing = true;
	return file_stamp(call, node);
}

/* Whether a digest of @pages is worth its time. Only one that is kept, or compared, is any use. */
static bool stores_afford_digest(const struct resource *mapping, uint64_t pages, enum look look)
{
	if (look == LOOK_SYNC)
		return pages <= CHEAP_PAGES;
	return look == LOOK_UTIMENS || mapping->mapping.digest ||
	       (look == LOOK_STAT && pages <= MOST_PAGES);
}

/* Whether this look can be left out, as the last was a moment ago. */
static bool stores_were_just_seen(const struct node *node, const struct resource *mapping,
				  enum look look, int64_t now)
{
	uint32_t rest = mapping->mapping.next_look - (uint32_t)(now / NS_PER_MS);

	if (!mapping->mapping.digest || rest > MOST_PAGES / PAGES_PER_MS_OF_REST ||
	    look == LOOK_UTIMENS)
		return false;
	return node->inode->mtime == now || (look == LOOK_STAT && rest);
}

int stores_look(struct call *call, const struct node *node, struct resource *mapping,
		enum look look)
{
	struct ctu_fs *fs = call->fs;
	uint64_t file = node_address(node), start = mapping->mapping.start;
	uint64_t end = min64(mapping->mapping.end, align_up(node->inode->size, CTK_PAGE));
	uint32_t digest = 0;
	uint64_t pages;
	int64_t now;
	int err = 0;

	if (!mapping->mapping.storing)
		return 0;
	mapping->mapping.storing = look != LOOK_LAST;
	now = fs_now(fs);
	if (start >= end || stores_were_just_seen(node, mapping, look, now))
		return 0;

	pages = space_backed_pages(fs, file + start, file + end);
	if (stores_afford_digest(mapping, pages, look))
		digest = stores_digest(fs, file, start, end);
	if (!digest || digest != mapping->mapping.digest) {
		err = file_stamp(call, node);
		if (pages > MOST_PAGES && look != LOOK_UTIMENS)
			digest = 0;
	}
	mapping->mapping.digest = digest;
	mapping->mapping.next_look =
		now / NS_PER_MS +
		(pages > CHEAP_PAGES ? min64(pages, MOST_PAGES) / PAGES_PER_MS_OF_REST : 0);
	return err;
}

void stores_end(struct call *call, const struct node *node, struct resource *mapping)
{
	if (!mapping->mapping.storing)
		return;
	stores_look(call, node, mapping, LOOK_LAST);
	/* Or another mapping of these bytes would take these stores for later ones of its own. */
	for_each_mapping(resource, call->fs, node->ino) {
		if (resource->mapping.digest && resource->mapping.start < mapping->mapping.end &&
		    mapping->mapping.start < resource->mapping.end)
			stores_look(call, node, resource, LOOK_STAT);
	}
}

void stores_look_all(struct call *call, const struct node *node, enum look look)
{
	for_each_mapping(resource, call->fs, node->ino) {
		uint32_t owner = shared_load32(&resource->owner);
		bool ended = resource->mapping.storing && owner != call->fs->client &&
			     !call->fs->hooks->is_alive(call->fs->image, owner);

		if (ended)
			stores_look(call, node, resource, LOOK_LAST);
		else
			stores_look(call, node, resource, look);
	}
}

void stores_flush(const struct ctu_fs *fs, const struct node *node, uint64_t start, uint64_t end)
{
	uint64_t *marks = &fs->uses[node->ino].key;
	uint64_t size = node->inode->size;
	bool more = start || end < size;

	if (fs->medium != MEDIUM_DAX || !(shared_load(marks) & USES_UNFLUSHED))
		return;
	space_flush(fs, node_address(node) + start, node_address(node) + min64(end, size));
	pm_drain(); /* A call that has returned is durable. */
	for_each_mapping(resource, fs, node->ino)
		more = more || resource->mapping.storing;
	if (!more)
		shared_store(marks, shared_load(marks) & ~USES_UNFLUSHED);
}

void stores_flush_all(struct ctu_fs *fs)
{
	uint32_t key;

	if (fs->medium != MEDIUM_DAX ||
	    !(shared_load(&fs->shared->mapped) || shared_load(&fs->shared->suspect)))
		return;
	key = pkey_open(fs);
	for (uint64_t ino = CTU_ROOT_INO; (ino = inode_next(fs, ino + 1));) {
		struct call call;

		if (!(shared_load(&fs->uses[ino].key) & USES_UNFLUSHED))
			continue;
		call_begin(&call, fs);
		call_lock(&call, inode_lock(fs, ino));
		if (inode_in_use(fs, ino)) {
			const struct node node = node_of(fs, ino);

			stores_flush(fs, &node, 0, UINT64_MAX);
		}
		call_unlock(&call);
	}
	pkey_close(key);
}

void stores_suspect_all(struct ctu_fs *fs)
{
	shared_store(&fs->shared->suspect, 1);
	for (uint64_t ino = CTU_ROOT_INO; (ino = inode_next(fs, ino + 1));) {
		const struct node node = node_of(fs, ino);

		if (node.inode && S_ISREG(node.inode->mode))
			shared_store(&fs->uses[ino].key, USES_UNFLUSHED);
	}
}

int stores_sync(struct call *call, const struct node *node, struct resource *mapping,
		uint64_t start, uint64_t end)
{
	stores_flush(call->fs, node, start, end);
	return stores_look(call, node, mapping, LOOK_SYNC);
}
