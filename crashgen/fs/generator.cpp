// SPDX-License-Identifier: MIT
#include "generator.h"

#include "linux_fs.h"

#include <algorithm>
#include <fstream>
#include <sstream>
#include <unistd.h>

namespace crashgen::fs {
namespace {

constexpr int64_t kib = 1024, mib = kib * kib;
constexpr int time_count = 50;
constexpr size_t crowded = 400; /* entries, above which removals are favoured */

struct Weight {
	Op op;
	unsigned int weight;
};

constexpr Weight weights[] = {
	{Op::open, 14},     {Op::close, 2},     {Op::read, 4},     {Op::pread, 6},
	{Op::write, 8},     {Op::pwrite, 10},   {Op::lseek, 4},    {Op::fstat, 2},
	{Op::ftruncate, 3}, {Op::fallocate, 9}, {Op::fsync, 1},    {Op::list, 2},
	{Op::stat, 3},      {Op::lstat, 3},     {Op::truncate, 3}, {Op::mkdir, 3},
	{Op::rmdir, 3},     {Op::link, 3},      {Op::symlink, 2},  {Op::readlink, 2},
	{Op::unlink, 5},    {Op::rename, 7},    {Op::chmod, 3},    {Op::chown, 2},
	{Op::utimens, 3},   {Op::flink, 2},     {Op::exchange, 1}, {Op::dup, 1},
	{Op::getfl, 1},     {Op::setfl, 1},     {Op::scan, 1},     {Op::fpath, 2},
	{Op::getcwd, 1},    {Op::getdents, 1},  {Op::access, 2},   {Op::statfs, 1},
	{Op::limit, 1},
};

timespec time_number(uint64_t number)
{
	return {static_cast<time_t>(number * 40000000), static_cast<long>(number * 19999999)};
}

} // namespace

Generator::Generator(uint64_t seed, FileSystem &oracle, Stepper &stepper)
	: random_(seed), oracle_(oracle), stepper_(stepper), user_(geteuid())
{
	std::ifstream("/proc/sys/fs/protected_regular") >> protects_regular_;
}

ExplicitTimes Generator::times()
{
	ExplicitTimes times;

	for (int i = 0; i < time_count; i++)
		times.insert(time_number(i).tv_sec * nanoseconds + time_number(i).tv_nsec);
	return times;
}

Step Generator::opening_of_root()
{
	Step step;

	step.op = Op::chmod;
	step.path = "/";
	step.mode = 0777;
	return step;
}

void Generator::study(const Tree &tree)
{
	directories_ = {""};
	files_.clear();
	links_.clear();
	for (const Entry &entry : tree.entries) {
		const mode_t type = entry.attributes.mode;

		if (entry.path != "/")
			(S_ISDIR(type)   ? directories_
			 : S_ISLNK(type) ? links_
					 : files_)
				.push_back(entry.path);
	}
}

Op Generator::op()
{
	if (directories_.size() + files_.size() + links_.size() > crowded && one_in(6))
		return one_in(4) ? Op::rmdir : Op::unlink;
	for (;;)
		if (const Weight &choice = weights[below(std::size(weights))];
		    below(14) < choice.weight)
			return choice.op;
}

std::string Generator::name()
{
	const std::string stem = std::to_string(below(one_in(2) ? 6 : 300));

	if (one_in(6)) /* Long names fill a bucket soon. */
		return stem + std::string(pick<size_t>({40, 200, 255, 255}) - stem.size(), 'n');
	return pick<const char *>({"", "", "", "é", " ", "...", "\xff\n"}) + stem;
}

std::string Generator::known(const std::vector<std::string> &paths)
{
	return paths.empty() ? "/" + name() : paths[below(paths.size())];
}

std::string Generator::fresh()
{
	/* One directory gets many of the names, and depth stays far from PATH_MAX. */
	const std::string parent = one_in(3) ? "" : known(directories_);

	return (parent.size() < 600 ? parent : "") + "/" + name();
}

std::string Generator::existing(Op op)
{
	if (one_in(12))
		return fresh();
	if (op == Op::rmdir ? !one_in(8) : one_in(op == Op::unlink ? 20 : 5)) {
		const std::string path = known(directories_);

		return path.empty() ? "/" : path;
	}
	return known(one_in(op == Op::readlink ? 1 : 5) ? links_ : files_);
}

/* Now and then, another spelling of the path, or a wrong one. */
std::string Generator::twisted(std::string path)
{
	switch (below(100)) {
	case 0:
	case 1:
		return path + "/";
	case 2:
		return path + pick({"/.", "/..", "//", "/./", "/../"});
	case 3:
		return pick({"/..", "/.", "/", "..", "./.."}) + path;
	case 4:
		return path.substr(1);
	case 5:
		return known(directories_) + "/../" + name();
	case 6:
	case 7:
		return known(links_) + "/" + name();
	case 8:
		return path + "/" + name();
	case 9:
		return known(directories_) + "/" + std::string(256, 'x') + pick({"", "/y"});
	case 10:
		return pick({"", "/", ".", "..", "//"});
	case 11:
		return std::string(path_max - below(2) - std::min(path.size(), path_max - 1), '/') +
		       path;
	default:
		return path;
	}
}

std::string Generator::target()
{
	switch (below(8)) {
	case 0:
	case 1:
		return name(); /* often a loop */
	case 2:
		return "../" + name();
	case 3:
		return known(links_);
	case 4:
		return one_in(10) ? std::string(1000, '/') : known(directories_) + "/";
	default:
		return twisted(existing(Op::stat));
	}
}

int Generator::open_flags()
{
	int flags = pick({O_RDONLY, O_WRONLY, O_RDWR, O_RDWR, O_RDWR, O_RDWR});

	if (one_in(20))
		return flags | O_TMPFILE | pick({0, 0, 0, O_EXCL, O_APPEND, O_NOFOLLOW, O_TRUNC});
	if (one_in(16))
		return O_PATH |
		       pick({0, 0, O_NOFOLLOW, O_NOFOLLOW, O_DIRECTORY, O_CREAT | O_TRUNC});
	if (one_in(6))
		return (one_in(8) ? flags : O_RDONLY) | O_DIRECTORY | (one_in(4) ? O_NOFOLLOW : 0);
	for (const auto &[flag, odds] : {std::pair{O_CREAT, 2},
					 {O_EXCL, 6},
					 {O_TRUNC, 12},
					 {O_APPEND, 5},
					 {O_NOFOLLOW, 8},
					 {O_SYNC, 100},
					 {O_DSYNC, 100}})
		flags |= one_in(odds) ? flag : 0;
	return flags;
}

/* A sticky directory is never writable by all: there, sysctls change what Linux allows. */
mode_t Generator::mode()
{
	const mode_t mode =
		one_in(8) ? below(010000)
			  : pick<mode_t>({0777, 0777, 0755, 0775, 0770, 01775, 02777, 06777});

	return mode & S_ISVTX ? mode & ~S_IWOTH : mode;
}

int64_t Generator::offset(const Step &step)
{
	struct stat status{};

	if (takes_descriptor(step.op))
		oracle_.fstat(stepper_.fd(step.slot), &status);
	/* The size of a directory varies by host, and the calls must not. */
	const int64_t size = S_ISREG(status.st_mode) ? status.st_size : 0;
	const int64_t jitter = one_in(2) ? 0 : static_cast<int64_t>(below(200)) - 100;

	if (one_in(60))
		return -1;
	if (one_in(100))
		return pick({2 * mib, 2 * mib, 16 * mib, 128 * mib, 1024 * mib}) + jitter;
	if (one_in(2))
		return one_in(2) ? std::abs(size + jitter) : static_cast<int64_t>(below(size + 1));
	return std::abs(pick<int64_t>({0, 0, 4 * kib, 4 * kib, 8 * kib, 32 * kib, 256 * kib}) +
			jitter);
}

int64_t Generator::length()
{
	if (one_in(400))
		return pick({300 * kib, 2 * mib, 2 * mib + 5000});
	if (one_in(5))
		return pick<int64_t>({0, 1, 64, 4 * kib, 4 * kib, 12 * kib, 16 * kib, 64 * kib});
	return 1 + static_cast<int64_t>(below(pick({100, 100, 5000, 40000})));
}

timespec Generator::time()
{
	if (one_in(3))
		return {0, pick<long>({UTIME_NOW, UTIME_NOW, UTIME_OMIT, UTIME_OMIT, nanoseconds})};
	return time_number(below(time_count));
}

void Generator::choose_mode(Step &step)
{
	constexpr int keep = FALLOC_FL_KEEP_SIZE, page = page_size;

	step.flags = pick({0, 0, keep, FALLOC_FL_PUNCH_HOLE | keep, FALLOC_FL_ZERO_RANGE,
			   FALLOC_FL_ZERO_RANGE | keep, FALLOC_FL_COLLAPSE_RANGE,
			   FALLOC_FL_COLLAPSE_RANGE, FALLOC_FL_INSERT_RANGE});
	if (one_in(50))
		step.flags = FALLOC_FL_PUNCH_HOLE; /* not without FALLOC_FL_KEEP_SIZE */
	if (step.shifts() ? !one_in(10) : one_in(4)) {
		step.offset = step.offset / pick({1, 2}) / page * page;
		step.length = static_cast<int64_t>(pages_for(step.length)) * page;
	}
}

/* Cuts the step's length at random places. */
void Generator::choose_pieces(Step &step)
{
	int64_t left = step.length;

	for (uint64_t count = below(5); count; count--)
		left -= step.pieces.emplace_back(one_in(4) ? 0 : below(left + 1));
	step.pieces.push_back(left);
	if (step.writes())
		step.flags = one_in(30) ? pick({RWF_SYNC, RWF_DSYNC}) : pick({0, 0, RWF_APPEND});
}

/* Chooses a slot for the path to start at, and mostly makes the path relative to it. */
int Generator::directory_for(std::string &path)
{
	std::string base;
	int slot = 0, found = -ENOTDIR;

	for (int tries = 0; tries < 8 && found && (found != -ENOENT || one_in(2)); tries++)
		found = oracle_.directory_path(stepper_.fd(slot = static_cast<int>(below(slots))),
					       base);
	if (found && found != -ENOENT && !one_in(10))
		return root_slot;
	if (found == -ENOENT && one_in(2)) {
		path = pick<std::string>({".", "..", "../", "../0", std::string(256, 'x')});
	} else if (found || one_in(10)) {
		path = one_in(2) ? name() : twisted("/" + name());
	} else if (path.rfind(base + "/", 0) == 0) {
		path.erase(0, base.size());
	} else {
		for (auto up = std::count(base.begin(), base.end(), '/'); up; up--)
			path.insert(0, "/..");
	}
	if (!one_in(20))
		path.erase(0, path.find_first_not_of('/'));
	return slot;
}

void Generator::start_at_directory(Step &step)
{
	const bool changes = step.op == Op::chmod || step.op == Op::chown || step.op == Op::utimens;
	const bool looks = step.op == Op::stat || step.op == Op::access;

	step.dir = directory_for(step.path);
	if (step.op == Op::link || step.op == Op::rename)
		step.other_dir = directory_for(step.other);
	if (step.op == Op::rmdir) {
		step.op = Op::unlink;
		step.flags = AT_REMOVEDIR;
	} else if (step.op == Op::rename) {
		step.flags = pick({0, RENAME_NOREPLACE, RENAME_EXCHANGE});
	} else if (step.op == Op::link) {
		step.flags = pick({0, AT_SYMLINK_FOLLOW, AT_EMPTY_PATH});
	} else if (changes || looks) {
		step.flags = pick({0, AT_SYMLINK_NOFOLLOW, AT_SYMLINK_NOFOLLOW, AT_EMPTY_PATH});
	}
	step.on_dir = (changes || step.op == Op::open) && one_in(4);
	if (step.on_dir || (((step.flags & AT_EMPTY_PATH) || step.op == Op::readlink) &&
			    step.op != Op::open && one_in(2))) {
		step.dir = below(slots);
		step.path.clear();
	}
	if (step.on_dir && changes)
		step.flags = 0;
}

void Generator::aim_at_descriptor(Step &step)
{
	const bool lists = step.op == Op::list || step.op == Op::getdents || step.op == Op::getcwd;
	const auto suits = [&] {
		struct stat status{};

		return !oracle_.fstat(stepper_.fd(step.slot), &status) &&
		       S_ISDIR(status.st_mode) == lists;
	};

	for (int tries = 0; tries < (lists ? 8 : 2) && !suits(); tries++)
		step.slot = static_cast<int>(below(slots));
	step.offset = offset(step);
	step.length = length();
	if (step.writes())
		step.pattern = writes_++ % pattern_count;
	if ((step.writes() || step.op == Op::read || step.op == Op::pread) && step.offset >= 0 &&
	    one_in(3))
		choose_pieces(step);
	if (step.op == Op::dup)
		step.dir = std::exchange(step.slot, below(slots));
	if (step.op == Op::setfl)
		step.flags = pick({0, O_APPEND});
	if (step.op == Op::fallocate)
		choose_mode(step);
	if (step.op == Op::flink)
		step.other = twisted(one_in(8) ? existing(step.op) : fresh());
	if (step.op != Op::lseek)
		return;
	step.flags = pick({SEEK_SET, SEEK_SET, SEEK_CUR, SEEK_END, SEEK_DATA, SEEK_HOLE, 99});
	if (step.flags == SEEK_CUR || step.flags == SEEK_END)
		step.offset = static_cast<int64_t>(below(10000)) - 7000;
}

void Generator::aim_at_path(Step &step)
{
	step.flags = step.op == Op::open ? open_flags() : 0;
	step.mode = step.op == Op::access ? below(8) : mode();

	const bool makes = step.op == Op::mkdir || step.op == Op::symlink ||
			   (step.op == Op::open && (step.flags & O_CREAT) && one_in(2));
	const bool directory = step.op == Op::open && (step.flags & O_DIRECTORY);

	step.path = makes && !one_in(10) ? fresh() : existing(directory ? Op::rmdir : step.op);
	/* A directory that is removed while open can still be where a path starts. */
	if (step.op == Op::rmdir && one_in(2))
		for (int slot = 0;
		     slot < slots &&
		     oracle_.directory_path(stepper_.fd((step.slot + slot) % slots), step.path);)
			slot++;
	if (makes)
		(step.op == Op::mkdir  ? directories_
		 : step.op == Op::open ? files_
				       : links_)
			.push_back(step.path);
	step.path = twisted(step.path);
	if (step.op == Op::symlink)
		step.other = target();
	else if (step.op == Op::link || step.op == Op::rename || step.op == Op::exchange)
		step.other =
			twisted(one_in(3) || step.op == Op::exchange ? existing(step.op) : fresh());
	step.offset = step.op == Op::limit && !one_in(4) ? -1 : offset(step);
	step.length = pick({0, 1, 5, 4096, 4096, 4096});
	step.uid = pick<uid_t>({~0U, ~0U, user_, 0, 1001, 1002});
	step.gid = pick<gid_t>({~0U, user_ == geteuid() ? getegid() : user_, 0, 1001, 1002, 1003});
	step.times = {time(), time()};
	if (step.op != Op::lstat && step.op != Op::exchange && one_in(3))
		start_at_directory(step);
}

/* Leaves out what Linux leaves to the file system or to a sysctl. */
bool Generator::is_comparable(const Step &step)
{
	struct stat status{};
	const auto finds = [&](int flags) {
		return !oracle_.fstatat(stepper_.at(step), &status, flags);
	};

	if (step.op == Op::chown)
		return (step.uid == ~0U || is_mapped_uid(step.uid)) &&
		       (step.gid == ~0U || is_mapped_gid(step.gid));
	if ((step.op == Op::link &&
	     finds(step.flags & AT_SYMLINK_FOLLOW ? 0 : step.flags | AT_SYMLINK_NOFOLLOW)) ||
	    (step.op == Op::flink && !oracle_.fstat(stepper_.fd(step.slot), &status)))
		return !user_ || status.st_uid == user_; /* fs.protected_hardlinks */
	if (step.op == Op::open && (step.flags & O_CREAT) && protects_regular_ > 1 && finds(0))
		return status.st_uid == user_; /* fs.protected_regular */
	if (step.op == Op::access && (step.mode & X_OK) && finds(step.flags))
		return !user_ || status.st_uid == user_ || !S_ISREG(status.st_mode); /* noexec */
	if (step.op != Op::lseek || oracle_.fstat(stepper_.fd(step.slot), &status))
		return true;
	if (S_ISDIR(status.st_mode))
		return false;
	/* Where holes begin and end is up to the file system. Reading the tree checks ctFS's. */
	return (step.flags != SEEK_DATA && step.flags != SEEK_HOLE) ||
	       step.offset >= status.st_size;
}

Step Generator::next()
{
	for (;;) {
		Step step;

		step.op = op();
		step.slot = static_cast<int>(below(slots));
		if (takes_descriptor(step.op))
			aim_at_descriptor(step);
		else
			aim_at_path(step);
		if (is_comparable(step))
			return step;
	}
}

std::string describe(const Step &step)
{
	const auto show = [](int slot) {
		return slot == root_slot ? "/" : "fd" + std::to_string(slot);
	};
	std::ostringstream out;

	out << name_of(step.op);
	if (step.op <= Op::list)
		out << ' ' << show(step.slot);
	if (step.dir)
		out << " at " << show(*step.dir);
	if (!takes_descriptor(step.op) && !step.on_dir)
		out << ' ' << show_path(step.path);
	if (step.other_dir != root_slot)
		out << " at " << show(step.other_dir);
	if (!step.other.empty())
		out << (step.op == Op::symlink ? " -> " : " ") << show_path(step.other);
	if (step.flags)
		out << " flags=0" << std::oct << step.flags << std::dec;
	if (step.op == Op::open || step.op == Op::mkdir || step.op == Op::chmod ||
	    step.op == Op::access)
		out << " mode=0" << std::oct << step.mode << std::dec;
	if ((step.op >= Op::read && step.op <= Op::fallocate) || step.op == Op::truncate ||
	    step.op == Op::readlink || step.op == Op::limit)
		out << " offset=" << step.offset << " length=" << step.length;
	for (const int64_t piece : step.pieces)
		out << " +" << piece;
	if (step.op == Op::chown)
		out << ' ' << static_cast<int>(step.uid) << ':' << static_cast<int>(step.gid);
	if (step.op == Op::utimens)
		for (const timespec &time : step.times)
			out << ' ' << time.tv_sec << '+' << time.tv_nsec;
	return out.str();
}

} // namespace crashgen::fs
