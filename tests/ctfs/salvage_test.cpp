// SPDX-License-Identifier: MIT
/* Each kind of page of a seeded tree is spoilt in turn, and must cost only what it describes. */
#include <dirent.h>
#include <sys/statvfs.h>

#include <map>
#include <set>

#include "ctk/format.h"
#include "libctu/layout/format.h"
#include "spoil.h"

namespace {

using Pages = std::set<uint64_t>;

/* An image's bytes, read by docs/format.md alone. */
struct Bytes {
	std::string all;

	template <typename T>
	T &at(uint64_t offset)
	{
		return *reinterpret_cast<T *>(&all[offset]);
	}

	/* The offset behind @addr, or 0. Adds each page that leads there, and its own. */
	uint64_t find(uint64_t addr, Pages &through)
	{
		uint64_t entry = CTK_ROOT_AT;

		for (int shift = 39;; shift -= 9) {
			through.insert(entry - entry % page);
			entry = at<uint64_t>(entry - entry % page + (addr >> shift) % 512 * 8);
			if (!entry)
				return 0;
			if (shift == 12 || (entry & PPT_HUGE)) {
				entry += addr % (1ULL << shift) - entry % page;
				through.insert(entry - entry % page);
				return entry;
			}
		}
	}

	uint64_t find(uint64_t addr)
	{
		Pages ignored;

		return find(addr, ignored);
	}

	uint64_t inode_address(uint64_t ino)
	{
		return CTU_SLOTS_AT + at<ctu_super>(find(0)).slots * CTU_SLOT_SIZE + page +
		       ino * 128;
	}
};

struct File {
	std::string path, bytes;
	mode_t type = S_IFREG;
	uint64_t ino = 0;
	Pages inode, name;       /* what its inode depends on, and what its path does */
	std::vector<Pages> data; /* and each of its pages */
};

std::vector<File> plant(const Calls &fs, uint64_t seed)
{
	std::mt19937_64 random = seeded(seed);
	std::vector<File> files = {{"", "", S_IFDIR, 1, {}, {}, {}}};
	auto add = [&](const std::string &path, mode_t type, const std::string &bytes = "") {
		struct stat status = {};

		if (type == S_IFREG)
			fs.put(path, bytes);
		else if (type == S_IFDIR)
			ctu_mkdir(fs.fs, path.c_str(), 0755);
		else
			ctu_symlink(fs.fs, bytes.c_str(), path.c_str());
		EXPECT_EQ(ctu_lstat(fs.fs, path.c_str(), &status), 0);
		files.push_back({path, bytes, type, status.st_ino, {}, {}, {}});
	};
	const std::vector<std::string> folders = {"",      "/a",    "/a/b", "/many",
						  "/many", "/many", "/many"};

	for (const char *path : {"/a", "/a/b", "/many", "/empty"})
		add(path, S_IFDIR);
	add("/a/huge", S_IFREG, pattern(seed, 4 * MiB + 10));
	add("/a/link", S_IFLNK, "huge");
	for (uint64_t i = 0; i < 90; i++)
		add(folders[random() % folders.size()] + "/" + std::to_string(i) +
			    std::string(random() % 3 * 30, 'n'),
		    S_IFREG, pattern(i, random() % 8 ? random() % 5000 : random() % 70000));
	return files;
}

/* A directory's parents come before it. A name may need any bucket of its directory. */
void trace(std::vector<File> &files, Bytes &image)
{
	std::map<std::string, Pages> below;

	for (File &file : files) {
		const auto inode =
			image.at<ctu_inode>(image.find(image.inode_address(file.ino), file.inode));

		if (!file.path.empty())
			file.name = below[file.path.substr(0, file.path.rfind('/'))];
		for (uint64_t at = 0; at < inode.size; at += page)
			image.find(inode.partition - inode.partition % page + at,
				   file.data.emplace_back());
		if (file.type != S_IFDIR)
			continue;
		Pages &own = below[file.path] = file.name;
		own.insert(file.inode.begin(), file.inode.end());
		for (const Pages &bucket : file.data)
			own.insert(bucket.begin(), bucket.end());
	}
}

/* The path of each inode that a listing leads to. */
void list(const Calls &fs, const std::string &path, std::map<uint64_t, std::string> &found,
	  bool &complete)
{
	int fd = ctu_open(fs.fs, (path + "/").c_str(), O_RDONLY, 0), more = fd;
	ctu_dirent entry = {};

	while (fd >= 0 && (more = ctu_readdir(fs.fs, fd, &entry)) > 0) {
		if (entry.name[0] == '.')
			continue;
		EXPECT_TRUE(found.emplace(entry.ino, path + "/" + entry.name).second) << entry.name;
		if (entry.type == DT_DIR)
			list(fs, found[entry.ino], found, complete);
	}
	EXPECT_TRUE(more == 0 || more == -EIO) << path << ": " << more;
	complete = complete && !more;
	ctu_close(fs.fs, fd);
}

/* Says whether it was read whole. */
bool check_bytes(const Calls &fs, const File &file, const std::string &path, uint64_t bad)
{
	std::string got(file.bytes.size() + 1, '?');
	bool whole = true;

	if (file.type == S_IFLNK) {
		got.resize(std::max<ssize_t>(
			ctu_readlink(fs.fs, path.c_str(), got.data(), got.size()), 0));
		EXPECT_TRUE(got == file.bytes || (got.empty() && file.data[0].count(bad))) << path;
		return !got.empty();
	}
	int fd = fs.open(path, O_RDONLY);
	for (uint64_t at = 0; at < file.bytes.size();) {
		ssize_t len = ctu_pread(fs.fs, fd, got.data(), got.size(), at);

		if (len > 0)
			EXPECT_EQ(file.bytes.compare(at, len, got.data(), len), 0)
				<< path << " at " << at;
		else
			EXPECT_TRUE(len == -EIO && file.data[at / page].count(bad))
				<< path << " at " << at;
		whole = whole && len > 0;
		at += len > 0 ? len : page;
	}
	ctu_close(fs.fs, fd);
	return whole;
}

/* Returns how many files have come through with their path and all their bytes. */
size_t check_tree(const Calls &fs, const std::vector<File> &files, uint64_t bad,
		  const std::string &said)
{
	std::map<uint64_t, std::string> found = {{1, ""}};
	bool complete = true;
	size_t unharmed = 0;

	list(fs, "", found, complete);
	for (const File &file : files) {
		struct stat status = {};
		int err = ctu_lstat(fs.fs, ("/" + file.path).c_str(), &status);

		EXPECT_TRUE(!err ||
			    (err == -EIO && (file.name.count(bad) || file.inode.count(bad))))
			<< file.path << ": " << err;
		if (!found.count(file.ino)) {
			EXPECT_TRUE(file.inode.count(bad) && !complete) << file.path << " is gone";
			continue;
		}
		const std::string &path = found[file.ino];
		err = ctu_lstat(fs.fs, ("/" + path).c_str(), &status);
		EXPECT_TRUE(!err || (err == -EIO && file.inode.count(bad))) << path << ": " << err;
		bool whole = !err && (file.type == S_IFDIR || check_bytes(fs, file, path, bad));

		EXPECT_TRUE(whole || said.find(path.substr(0, 12)) != said.npos) << path << "\n"
										 << said;
		unharmed += whole && path == file.path;
	}
	return unharmed;
}

bool is_read_only(const Calls &fs)
{
	return fs.space().f_flags & ST_RDONLY;
}

void spoil_each_page(uint64_t seed, uint32_t slots, bool crashed, bool listed)
{
	SpoiltImage image(slots);
	std::vector<File> files;
	Pages metadata = {0, CTK_LOG_AT}, data, harmless = {0, CTK_LOG_AT, CTK_ROOT_AT};

	files = plant(FileFs(image.path), seed);
	Bytes bytes{image.save()};
	bytes.at<ctu_super>(bytes.find(0)).mounted = crashed;
	trace(files, bytes);

	/* The superblock, a slot, the bitmap, and the tables above those that hold little else. */
	for (uint64_t addr : Pages{0, CTU_SLOTS_AT, bytes.inode_address(0) - page})
		harmless.insert(bytes.find(addr, metadata));
	harmless.insert({3 * page, 4 * page});
	bytes.find(ctk_level_size(CTK_MAX_TOP_LEVEL), metadata);
	for (const File &file : files) {
		metadata.insert(file.inode.begin(), file.inode.end());
		for (size_t i = 0; i < file.data.size(); i += 300) {
			uint64_t start =
				bytes.at<ctu_inode>(bytes.find(bytes.inode_address(file.ino)))
					.partition;
			uint64_t own = bytes.find(start - start % page + i * page);

			for (uint64_t each : file.data[i]) {
				if (each != own || file.type == S_IFDIR)
					metadata.insert(each);
				else if (file.ino < 10)
					data.insert(each);
			}
		}
		for (size_t i = 0; file.type == S_IFDIR && i < file.data.size(); i++)
			metadata.insert(file.data[i].begin(), file.data[i].end());
	}
	ASSERT_GE(metadata.size(), 20U);
	ASSERT_GE(data.size(), 5U);

	for (const Pages *kind : {&metadata, &data}) {
		for (uint64_t bad : *kind) {
			image.restore(bytes.all);
			image.spoil(bad, listed);
			const std::string said = image.problems();
			SCOPED_TRACE(said.substr(0, said.find('\n')));

			ASSERT_NE(said.find(" is bad: "), said.npos) << bad;
			{
				FileFs fs(image.path);
				size_t unharmed = check_tree(fs, files, bad, said);

				ASSERT_EQ(is_read_only(fs), kind == &metadata);
				EXPECT_GE(unharmed, harmless.count(bad) ? files.size()
						    : kind == &data     ? files.size() - 1
									: 0);
				EXPECT_EQ(ctu_mkdir(fs.fs, "/#1", 0755) == 0, kind == &data);
			}
			if (kind == &data)
				continue;
			std::string after = image.save();
			after.replace(bad, page, bytes.all, bad,
				      page); /* Healing has written there. */
			ASSERT_TRUE(after == bytes.all) << "a read-only mount has written";
		}
	}
}

TEST(Salvage, AListedBadPageCostsOnlyWhatItDescribes)
{
	spoil_each_page(1, 0, false, true);
}

TEST(Salvage, SoDoesOneThatOnlyALoadFindsAfterACrash)
{
	spoil_each_page(2, 17, true, false);
}

/* A strict write that is committed and not yet applied, in an image that is then read-only. */
class ReadOnly : public testing::Test {
protected:
	void SetUp() override
	{
		uint64_t physical = 0;
		{
			FileFs fs(image.path, CTU_STRICT);

			ASSERT_EQ(ctu_mkdir(fs.fs, "/dir", 0755), 0);
			fs.put("/file", old_bytes);
			int fd = fs.open("/file");
			fs.write(fd, page, new_bytes.substr(page, 100));
			physical = fs.place(fd, page).physical;
		}
		bytes.all = image.save();
		bytes.all.replace(physical, 50, old_bytes, page, 50);
		while (bytes.all.compare(bytes.find(slot + page), 100, new_bytes, page, 100) != 0)
			slot += CTU_SLOT_SIZE;
		bytes.at<ctu_slot>(bytes.find(slot)).committed = 1;
		bytes.at<ctu_super>(bytes.find(0)).mounted = 1;
		image.restore(bytes.all);
	}

	SpoiltImage image;
	Bytes bytes;
	uint64_t slot = CTU_SLOTS_AT;
	const std::string old_bytes = pattern(1, 3 * page);
	const std::string new_bytes = std::string(old_bytes).replace(page, 100, pattern(2, 100));
};

TEST_F(ReadOnly, ShowsWhatRecoveryWouldToEachProcessAndRefusesEachChange)
{
	image.spoil(CTK_LOG_AT);
	FileFs fs(image.path, CTU_SYNC, CTU_MOUNT_KEYS);
	int fd = fs.open("/file", O_RDONLY);
	void *memory = nullptr;

	EXPECT_EQ(fs.get("/file"), new_bytes);
	EXPECT_EQ(Child([&] { EXPECT_EQ(FileFs(image.path).get("/file"), new_bytes); }).wait(), 0);
	EXPECT_EQ(ctu_mmap(fs.fs, nullptr, page, PROT_WRITE, MAP_SHARED, fd, 0, &memory), -EACCES);
	ASSERT_EQ(ctu_mmap(fs.fs, nullptr, 3 * page, PROT_READ, MAP_SHARED, fd, 0, &memory), 0);
	EXPECT_EQ(std::string(static_cast<char *>(memory), 3 * page), new_bytes);

	for (int flags : {O_WRONLY, O_RDONLY | O_TRUNC})
		EXPECT_EQ(ctu_open(fs.fs, "/file", flags, 0), -EROFS);
	EXPECT_EQ(ctu_open(fs.fs, "/new", O_CREAT, 0644), -EROFS);
	EXPECT_EQ(ctu_open(fs.fs, "/", O_TMPFILE | O_RDWR, 0644), -EROFS);
	for (int err :
	     {ctu_truncate(fs.fs, "/file", 0), ctu_unlink(fs.fs, "/file"), ctu_rmdir(fs.fs, "/dir"),
	      ctu_rename(fs.fs, "/file", "/dir/new"), ctu_link(fs.fs, "/file", "/new"),
	      ctu_symlink(fs.fs, "file", "/new"), ctu_chmod(fs.fs, "/file", 0),
	      ctu_chown(fs.fs, "/file", -1, -1), ctu_utimens(fs.fs, "/file", nullptr)})
		EXPECT_EQ(err, -EROFS);
}

TEST_F(ReadOnly, AWriteThatCannotBeRedoneIsLostAndNotHalfShown)
{
	image.spoil(bytes.find(slot + page), false);
	EXPECT_NE(image.problems().find("/file has lost bytes, the first at offset 4096"),
		  std::string::npos);
	FileFs fs(image.path, CTU_SYNC, CTU_MOUNT_HERITABLE);
	int fd = fs.open("/file", O_RDONLY);
	void *memory = nullptr;

	EXPECT_TRUE(is_read_only(fs));
	EXPECT_EQ(fs.read(fd, 0, 3 * page), old_bytes.substr(0, page));
	ASSERT_EQ(ctu_mmap(fs.fs, nullptr, 3 * page, PROT_READ, MAP_SHARED, fd, 0, &memory), 0);
	auto *mapped = static_cast<volatile char *>(memory);
	EXPECT_EQ(mapped[2 * page], old_bytes[2 * page]);
	EXPECT_EQ(Child(fs.fs,
			[&] {
				(void)signal(SIGBUS, SIG_DFL);
				(void)mapped[page];
			}).wait(),
		  -SIGBUS);
}

TEST(Salvage, AnImageThatCannotBeReadAtAllSaysSo)
{
	SpoiltImage image;
	ctu_fs *fs = nullptr;

	image.spoil(CTK_ROOT_AT);
	image.spoil(6 * page);
	EXPECT_EQ(ctu_mount(image.path.c_str(), nullptr, &fs, &image.error), -EIO);
	EXPECT_NE(strstr(image.error.message, "bad pages, and cannot be read"), nullptr)
		<< image.error.message;
	EXPECT_NE(image.problems().find("cannot be read"), std::string::npos);
}

} // namespace
