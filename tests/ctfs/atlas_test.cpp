// SPDX-License-Identifier: MIT
/* The atlas, through the functions that the crash harness finds by name. */
#include <algorithm>
#include <functional>
#include <vector>

#include "ctk/format.h"
#include "libctu/layout/fs.h"
#include "rig.h"

extern "C" {
size_t atlas_size(uint64_t image_size);
int atlas_read(void *atlas, const void *image, uint64_t size);
int atlas_name(const void *atlas, uint64_t offset, uint64_t len, char *text, size_t room,
	       int *radix);
const char *atlas_step(unsigned int index, const char **function);
int atlas_next_step(const void *atlas, char *text, size_t room);
}

namespace {

class Atlas {
public:
	Atlas(const void *image, uint64_t size) : memory(atlas_size(size))
	{
		atlas_read(memory.data(), image, size);
	}
	explicit Atlas(const MemoryFs &t) : Atlas(t.image.data, t.image.size) {}

	std::string name(uint64_t offset, uint64_t len) const
	{
		char text[400];
		int radix = 0;

		atlas_name(memory.data(), offset, len, text, sizeof(text), &radix);
		return text;
	}

	std::string next_step() const
	{
		const char *function = nullptr;
		char text[400];
		int index = atlas_next_step(memory.data(), text, sizeof(text));

		return index >= 0 && atlas_step(index, &function)
			       ? function + (": " + std::string(text))
			       : "";
	}

private:
	std::vector<char> memory;
};

uint64_t offset_of(const MemoryFs &t, uint64_t address)
{
	uint64_t len = 1;

	return static_cast<uint8_t *>(ctk_resolve(&t.fs->ctk, address, &len)) - t.image.data;
}

TEST(Atlas, NamesEachStructure)
{
	MemoryFs t(16 * MiB);

	ASSERT_EQ(ctu_mkdir(t.fs, "/d", 0755), 0);
	const int fd = t.open("/d/log");
	t.write(fd, 0, pattern(1, 5000));

	const Atlas atlas(t);
	const uint64_t inode = offset_of(t, t.fs->inodes_at + 3 * sizeof(ctu_inode));
	const uint64_t bucket = t.place(t.open("/d", O_RDONLY)).physical;
	const uint64_t data_at = ctk_level_size(t.fs->top_level);
	const auto *tags = t.image.data + bucket;
	const uint64_t entry = bucket + 64 * (std::max_element(tags + 1, tags + 64) - tags);

	EXPECT_EQ(atlas.name(16, 8), "page count of ctk's superblock");
	EXPECT_EQ(atlas.name(page, 8), "commit word of the page table's log");
	EXPECT_EQ(atlas.name(2 * page, 8),
		  "page-table entry (PGD) for addresses 0x0..0x7fffffffff");
	EXPECT_EQ(atlas.name(offset_of(t, 128), 8), "mounted mark of ctU's superblock");
	EXPECT_EQ(atlas.name(offset_of(t, slot_address(2)), 8), "commit word of log slot 2");
	EXPECT_EQ(atlas.name(offset_of(t, slot_address(2) + 64), 48), "records of log slot 2");
	EXPECT_EQ(atlas.name(offset_of(t, slot_address(2) + page), 100), "data of log slot 2");
	EXPECT_EQ(atlas.name(offset_of(t, t.fs->bitmap_at + 8), 8), "inode bitmap, bits 64..127");
	EXPECT_EQ(atlas.name(inode, 8), "size of /d/log");
	EXPECT_EQ(atlas.name(inode, 128), "inode of /d/log");
	EXPECT_EQ(atlas.name(inode + 128 + offsetof(ctu_inode, nlink), 8),
		  "link count of free inode 4");
	EXPECT_EQ(atlas.name(t.place(fd, 4100).physical, 36), "data of /d/log, bytes 4100..4135");
	EXPECT_EQ(atlas.name(bucket, 8), "tags of bucket 0 of directory /d");
	EXPECT_EQ(atlas.name(entry, 19), "directory entry for /d/log");
	EXPECT_EQ(atlas.name(entry + 8, 4), "inode number of the directory entry for /d/log");
	EXPECT_EQ(atlas.name(offset_of(t, data_at + 136), 8),
		  "header of the L5 partition at 0x200000000000");
	EXPECT_EQ(atlas.name(16 * MiB - 1, 1), "free space");

	const auto *words = reinterpret_cast<const uint64_t *>(t.image.data);
	const uint64_t *pte = std::find(words + CTK_ROOT_AT / 8, words + MiB / 8,
					t.place(fd, page).physical | 1U);
	EXPECT_EQ(atlas.name(8 * (pte - words), 8),
		  "page-table entry (PTE) for data of /d/log, bytes 4096..8191");

	ASSERT_EQ(ctu_unlink(t.fs, "/d/log"), 0);
	EXPECT_EQ(Atlas(t).name(inode, 8), "size of nameless inode 3");
}

/* libctu goes from a file to its page, and the atlas must come back. */
TEST(Atlas, FindsTheFileOfEachByte)
{
	std::mt19937_64 random = seeded(3);
	MemoryFs t(32 * MiB);
	std::vector<std::pair<std::string, uint64_t>> written;

	ASSERT_EQ(ctu_mkdir(t.fs, "/d", 0755), 0);
	for (int i = 0; i < 300; i++) {
		const std::string path = (i % 2 ? "/d/" : "/") + std::to_string(random() % 150);
		const uint64_t offset = random() % (1ULL << random() % 36), len = i ? 1 : 4 * MiB;
		const int fd = t.open(path);

		t.write(fd, offset, pattern(i, len));
		written.emplace_back(path, offset + len / 2);
		ASSERT_EQ(ctu_close(t.fs, fd), 0);
	}

	const Atlas atlas(t);
	for (const auto &[path, offset] : written) {
		const int fd = t.open(path);

		EXPECT_EQ(atlas.name(t.place(fd, offset).physical, 1),
			  "data of " + path + ", byte " + std::to_string(offset));
		ASSERT_EQ(ctu_close(t.fs, fd), 0);
	}
}

TEST(Atlas, ShortensAndEscapesPaths)
{
	const std::pair<std::string, std::string> paths[] = {
		{"/" + std::string(254, 'n') + "z", "/nnnnnnnnnnnnnnn...nnnnnnnnnnnnnnnz"},
		{"/a b", "'/a b'"},
		{"/\033[2J\n\xc2\x9b", "/\\x1b[2J\\x0a\\u009b"},
		{"/1/2/3/4/f", "/.../2/3/4/f"},
	};
	MemoryFs t(MiB);

	for (const char *dir : {"/1", "/1/2", "/1/2/3", "/1/2/3/4"})
		ASSERT_EQ(ctu_mkdir(t.fs, dir, 0755), 0);
	for (const auto &[path, shown] : paths) {
		t.put(path, "x");

		const uint64_t offset = t.place(t.open(path)).physical;
		EXPECT_EQ(Atlas(t).name(offset, 1), "data of " + shown + ", byte 0");
	}
}

TEST(Atlas, SeesTheWorkOfEachStepUntilRecoveryHasDoneIt)
{
	const auto back = [](MemoryFs &t, uint64_t address) {
		ASSERT_EQ(ctk_back(&t.fs->ctk, address, 1, CTK_ZERO), 0);
	};
	const std::pair<const char *, std::function<void(MemoryFs &)>> leftovers[] = {
		{"recover_slots: log slot 1 has staged pages",
		 [&](MemoryFs &t) { back(t, staging_address(1)); }},
		{"partition_sweep: an Empty partition has a page at 0x200040000000",
		 [&](MemoryFs &t) { back(t, 32 * TiB + GiB); }},
		{"inode_sweep: inodes 64..95 are free, but have a page",
		 [&](MemoryFs &t) { back(t, t.fs->inodes_at + 2 * page); }},
		{"recover_inode: /f has pages past its end",
		 [&](MemoryFs &t) { back(t, t.place(t.open("/f")).address + 3 * page); }},
		{"recover_inode: nameless inode 2 has no links, and is still in use",
		 [](MemoryFs &t) {
			 t.open("/f");
			 ASSERT_EQ(ctu_unlink(t.fs, "/f"), 0);
		 }},
	};

	for (const auto &[step, leave] : leftovers) {
		MemoryFs t(MiB);

		t.put("/f", pattern(1, 5000));
		EXPECT_EQ(Atlas(t).next_step(), "");
		leave(t);
		EXPECT_EQ(Atlas(t).next_step(), step);
		t.crash();
		ASSERT_EQ(t.mount(), 0);
		EXPECT_EQ(Atlas(t).next_step(), "");
	}
}

/* The copy is as long as the image and no longer, so that a sanitizer sees any step outside it. */
TEST(Atlas, NamesEveryPageOfADamagedOrCutImage)
{
	std::mt19937_64 random = seeded(4);
	MemoryFs t(MiB);
	std::vector<size_t> used;

	ASSERT_EQ(ctu_mkdir(t.fs, "/d", 0755), 0);
	ASSERT_EQ(ctu_symlink(t.fs, "d", "/link"), 0);
	for (int i = 0; i < 40; i++)
		t.put("/d/" + std::to_string(i) + std::string(i * 6, 'x'),
		      i % 8 ? "" : pattern(i, 9000));

	const auto *sound = reinterpret_cast<const uint64_t *>(t.image.data);
	for (size_t i = 0; i < MiB / 8; i++)
		if (sound[i] && memchr(&sound[i], 0, 8))
			used.push_back(i);

	for (int round = 0; round < 400; round++) {
		std::vector<uint64_t> words(sound, sound + MiB / 8);

		for (uint64_t count = 1 + random() % 40; count; count--) {
			uint64_t &word = words[used[random() % used.size()] + random() % 2];
			const uint64_t choices[] = {0, random(),
						    sound[used[random() % used.size()]],
						    word + page, word ^ 1ULL << random() % 64};

			word = choices[random() % std::size(choices)];
		}
		words.resize(round % 8 ? words.size() : 1 + random() % (1U << random() % 17));
		words.shrink_to_fit();

		const Atlas atlas(words.data(), 8 * words.size());
		atlas.next_step();
		for (uint64_t at = 0; at < 8 * words.size() + page; at += page)
			ASSERT_NE(atlas.name(at + random() % page,
					     1 + random() % (1U << random() % 15)),
				  "");
	}
}

} // namespace
