// SPDX-License-Identifier: MIT
/* Damaged images: fsck names each kind, and none makes a call crash or hang. */
#include <utility>

#include "ctk/format.h"
#include "libctu/layout/fs.h"
#include "rig.h"

namespace {

void populate(const Calls &t)
{
	EXPECT_EQ(ctu_mkdir(t.fs, "/d", 0755), 0);     /* inode 2 */
	t.put("/d/small", "small");                    /* 3 */
	t.put("/large", pattern(1, 40 * KiB));         /* 4 */
	EXPECT_EQ(ctu_symlink(t.fs, "d", "/link"), 0); /* 5 */
	EXPECT_EQ(ctu_mkdir(t.fs, "/many", 0755), 0);  /* 6 */
	EXPECT_EQ(ctu_truncate(t.fs, "/large", 3 * MiB), 0);
	for (int i = 0; i < 30; i++) {
		std::string name = "/many/" + std::to_string(i) + std::string(200, 'x');

		EXPECT_EQ(ctu_link(t.fs, "/large", name.c_str()), 0);
	}
}

/* The entry of the root table that leads to the start of the data partition. */
constexpr size_t data_entry = 64;

/* A populated image that was unmounted, and a way to its structures. */
class Anatomy : public MemoryFs {
public:
	Anatomy() : MemoryFs(MiB)
	{
		populate(*this);
		EXPECT_EQ(ctu_unmount(std::exchange(fs, nullptr)), 0);
		EXPECT_EQ(ctk_open(&k, image.data, image.size), 0);
	}

	template <typename T>
	T &at(uint64_t address)
	{
		uint64_t len = sizeof(T);

		return *static_cast<T *>(ctk_resolve(&k, align_down(address, 8), &len));
	}
	uint64_t bitmap_at() { return CTU_SLOTS_AT + at<ctu_super>(0).slots * CTU_SLOT_SIZE; }
	ctu_inode &inode(uint64_t ino)
	{
		return at<ctu_inode>(bitmap_at() + page + ino * sizeof(ctu_inode));
	}
	ctu_bucket &bucket(uint64_t ino) { return at<ctu_bucket>(inode(ino).partition); }
	/* The only entry of /d. */
	ctu_entry &entry() { return at<ctu_entry>(inode(2).partition + CTU_CELL_SIZE); }
	ctu_header_page &header() { return at<ctu_header_page>(ctk_level_size(CTK_MAX_TOP_LEVEL)); }
	uint64_t *table(uint64_t entry)
	{
		return reinterpret_cast<uint64_t *>(image.data + align_down(entry, page));
	}
	uint64_t *root() { return table(CTK_ROOT_AT); }
	/* The table that maps the start of the data partition. */
	uint64_t *data_ptes() { return table(table(table(root()[data_entry])[0])[0]); }

	std::string verdict() { return mount() ? error.message : problems(); }

private:
	ctk k = {};
};

constexpr uint64_t free_page = MiB - page;

TEST(Fsck, NamesEachKindOfDamage)
{
	const std::pair<const char *, void (*)(Anatomy &)> kinds[] = {
		{"outside the image", [](Anatomy &a) { a.root()[data_entry] = MiB | PPT_PRESENT; }},
		{"owns a page twice", [](Anatomy &a) { a.data_ptes()[9] = a.root()[data_entry]; }},
		{"unknown bits", [](Anatomy &a) { a.data_ptes()[0] |= PPT_HUGE; }},
		{"outside ctFS's range",
		 [](Anatomy &a) { a.root()[2 * data_entry] = free_page | PPT_PRESENT; }},
		{"committed but damaged", [](Anatomy &a) { a.table(CTK_LOG_AT)[0] = 1; }},
		{"wrong checksum", [](Anatomy &a) { a.at<ctu_super>(0).hash_seed++; }},
		{"unfinished transaction", [](Anatomy &a) { a.at<ctu_slot>(page).committed = 1; }},
		{"damaged transaction",
		 [](Anatomy &a) {
			 a.at<ctu_super>(0).mounted = a.at<ctu_slot>(page).committed = 1;
			 a.at<ctu_slot>(page).log.checksum++;
		 }},
		{"owners were found for", [](Anatomy &a) { a.data_ptes()[99] = free_page | 1U; }},
		{"past its end have leaked", [](Anatomy &a) { a.inode(4).size = 5; }},
		{"no file owns it", [](Anatomy &a) { a.header().bitmap[1] = 1; }},
		{"child that it cannot have", [](Anatomy &a) { a.header().bitmap[0] |= 1U; }},
		{"wrong availability", [](Anatomy &a) { a.header().children[5]--; }},
		{"lost its header", [](Anatomy &a) { a.header().children[5] |= 0x8000U; }},
		{"another file's", [](Anatomy &a) { a.inode(5).partition = a.inode(3).partition; }},
		{"not that of a partition", [](Anatomy &a) { a.inode(3).partition = page; }},
		{"larger than its partition", [](Anatomy &a) { a.inode(3).size = page + 1; }},
		{"no known type", [](Anatomy &a) { a.inode(3).mode = S_IFIFO; }},
		{"link count is 2", [](Anatomy &a) { a.inode(3).nlink++; }},
		{"link count is 3", [](Anatomy &a) { a.inode(2).nlink++; }},
		{"says otherwise", [](Anatomy &a) { a.inode(2).parent = 6; }},
		{"counts 2 entries", [](Anatomy &a) { a.inode(2).entries++; }},
		{"holds a NUL", [](Anatomy &a) { a.at<char>(a.inode(5).partition) = 0; }},
		{"free or damaged", [](Anatomy &a) { a.at<uint64_t>(a.bitmap_at()) &= ~8ULL; }},
		{"root directory", [](Anatomy &a) { a.inode(1).mode = 0; }},
		{"not valid", [](Anatomy &a) { a.entry().name[1] = '/'; }},
		{"match its hash", [](Anatomy &a) { a.entry().name[1] = 'x'; }},
		{"wrong type", [](Anatomy &a) { a.entry().ino = 5; }},
		{"runs past its cells", [](Anatomy &a) { a.entry().len = 200; }},
		{"part of no name", [](Anatomy &a) { a.bucket(2).tags[9] = CTU_TAG_MORE; }},
		{"depth is wrong", [](Anatomy &a) { a.bucket(2).tags[0] = 3; }},
		{"does not use", [](Anatomy &a) { a.bucket(6).tags[0] = 1; }},
		{"two names",
		 [](Anatomy &a) {
			 a.entry().ino = 1;
			 a.entry().type = S_IFDIR >> 12;
		 }},
		{"there twice",
		 [](Anatomy &a) {
			 a.bucket(2).tags[2] = a.bucket(2).tags[1];
			 memcpy(a.bucket(2).cells[1], a.bucket(2).cells[0], CTU_CELL_SIZE);
		 }},
		{"no name and is not open",
		 [](Anatomy &a) { a.inode(3).nlink = a.bucket(2).tags[1] = 0; }},
	};

	EXPECT_EQ(Anatomy().verdict(), "");
	for (auto [words, damage] : kinds) {
		Anatomy anatomy;

		damage(anatomy);
		const std::string verdict = anatomy.verdict();
		EXPECT_NE(verdict.find(words), std::string::npos) << words << ", in: " << verdict;
	}
}

TEST(Fsck, GivesPaths)
{
	const std::pair<const char *, void (*)(Anatomy &)> kinds[] = {
		{"inode 3 (/d/small): its link count is 2", [](Anatomy &a) { a.inode(3).nlink++; }},
		{"inode 3 (/d/small): its mode", [](Anatomy &a) { a.inode(3).mode = 0; }},
		{"directory 2 (/d) lies in 1 (/), but", [](Anatomy &a) { a.inode(2).parent = 6; }},
		{"directory 2 (/d), bucket 0: a name gives its inode the wrong type (/d/small)",
		 [](Anatomy &a) { a.entry().ino = 5; }},
		{"inode 3: its link count is 1", [](Anatomy &a) { a.bucket(2).tags[1] = 0; }},
	};

	for (auto [words, damage] : kinds) {
		Anatomy anatomy;

		damage(anatomy);
		const std::string verdict = anatomy.verdict();
		EXPECT_NE(verdict.find(words), std::string::npos) << words << ", in: " << verdict;
	}
}

TEST(Fsck, AllowsPagesTakenAheadOnlyWhileTheFileIsOpen)
{
	MemoryFs t(16 * MiB);
	const int fd = t.open("/f");

	t.write(fd, 0, pattern(1, 2 * MiB + 1));
	EXPECT_EQ(t.problems(), "");
	const uint64_t end = t.place(fd).address + 2 * MiB + page;
	ASSERT_EQ(ctu_close(t.fs, fd), 0);
	EXPECT_EQ(t.problems(), "");
	ASSERT_EQ(ctk_back(&t.fs->ctk, end, 1, 0), 0);
	EXPECT_EQ(t.problems(), "inode 2 (/f): 1 pages past its end have leaked\n");
}

/* Reads everything below @path, and deletes it. */
void use_up(const Calls &t, const std::string &path)
{
	int fd = t.open(path, O_RDONLY);
	ctu_dirent entry = {};

	for (ctu_lseek(t.fs, fd, 2, SEEK_SET); ctu_readdir(t.fs, fd, &entry) == 1;) {
		const std::string child = path + "/" + entry.name;
		struct stat status = {};

		ASSERT_EQ(ctu_lstat(t.fs, child.c_str(), &status), 0);
		if (S_ISDIR(status.st_mode)) {
			use_up(t, child);
		} else if (S_ISREG(status.st_mode)) {
			int file = t.open(child, O_RDONLY);

			t.read(file, 0, 64 * KiB);
			ASSERT_EQ(ctu_close(t.fs, file), 0);
		}
		ASSERT_EQ((S_ISDIR(status.st_mode) ? ctu_rmdir : ctu_unlink)(t.fs, child.c_str()),
			  0);
	}
	ASSERT_EQ(ctu_close(t.fs, fd), 0);
}

/* Changes one to three of the image's metadata words, or their neighbours. */
std::string damaged(std::string bytes, const std::vector<size_t> &words, std::mt19937_64 &random)
{
	for (uint64_t count = 1 + random() % 3; count; count--) {
		char *at = &bytes[words[random() % words.size()] + (random() % 4 ? 0 : 8)];
		uint64_t word, other;

		memcpy(&word, at, 8);
		memcpy(&other, &bytes[words[random() % words.size()]], 8);
		const uint64_t choices[] = {0,
					    ~0ULL,
					    other,
					    word + page,
					    word ^ 1ULL << random() % 64,
					    word ^ 1ULL << random() % 16};
		memcpy(at, &choices[random() % std::size(choices)], 8);
	}
	return bytes;
}

/* Whatever the damage, an image is refused and left untouched, or else works in full. */
void fuzz(uint64_t seed, int rounds)
{
	const ctu_identity root = {};
	std::mt19937_64 random = seeded(seed);
	ctu_mount_options options = {};
	std::string starts[2];
	ImageFile image;
	int refused = 0;

	options.identity = &root;
	ASSERT_EQ(image.mkfs(MiB), 0);
	{
		FileFs t(image.path);

		populate(t);
		t.write(t.open("/orphan"), 0, "data");
		ASSERT_EQ(ctu_unlink(t.fs, "/orphan"), 0);
		starts[0] = image.bytes();
	}
	starts[1] = image.bytes();

	/* File data and names have no zero byte, and metadata words nearly always have one. */
	std::vector<size_t> words;
	for (size_t at = 0; at + 8 < MiB; at += 8) {
		const std::string word = starts[0].substr(at, 8);

		if (word != std::string(8, '\0') && word.find('\0') != std::string::npos)
			words.push_back(at);
	}

	for (int round = 0; round < rounds && !testing::Test::HasFailure(); round++) {
		const std::string bytes = damaged(starts[round % 2], words, random);
		Calls t;

		SCOPED_TRACE("round " + std::to_string(round));
		std::fstream(image.path, std::ios::in | std::ios::out | std::ios::binary) << bytes;
		if (ctu_mount(image.path.c_str(), &options, &t.fs, nullptr)) {
			refused++;
			ASSERT_TRUE(image.bytes() == bytes);
			continue;
		}
		t.put("/new", pattern(2, 33 * KiB));
		use_up(t, "/");
		EXPECT_EQ(t.problems(), "");
		ctu_abandon(t.fs);
	}
	EXPECT_GT(refused, rounds / 4);
	EXPECT_LT(refused, rounds);
}

TEST(Damage, IsRefusedOrHarmless)
{
	fuzz(1, 1000);
}

TEST(SlowDamage, IsRefusedOrHarmless)
{
	fuzz(2, 30000);
}

} // namespace
