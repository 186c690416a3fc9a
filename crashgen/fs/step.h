// SPDX-License-Identifier: MIT
/*
 * A step is one system call. A line of a workload is one step, or an open and one more: another
 * thread can get in between the two, on Linux as on the target.
 */
#pragma once

#include "target.h"
#include "tree.h"

#include <array>
#include <list>
#include <memory>

namespace crashgen::fs {

/* clang-format off */
#define STEP_OPS(X) \
	X(open) X(close) X(read) X(pread) X(write) X(pwrite) X(lseek) X(fstat) X(ftruncate) \
	X(fallocate) X(flink) X(fsync) X(dup) X(getfl) X(setfl) X(scan) X(fpath) X(getcwd) \
	X(getdents) X(list) X(stat) X(lstat) X(truncate) X(mkdir) X(rmdir) \
	X(link) X(symlink) X(readlink) X(unlink) X(rename) X(chmod) X(chown) X(utimens) \
	X(exchange) X(access) X(statfs) X(limit) X(flock) X(setlk) X(fdatasync) \
	X(mmap) X(store) X(msync) X(munmap) X(sync) X(mkfs) X(mount) X(unmount) X(resume)

enum class Op : uint8_t {
#define DECLARE(name) name,
	STEP_OPS(DECLARE)
#undef DECLARE
};
/* clang-format on */

const char *name_of(Op op);
Op op_named(const std::string &name);

/* Descriptors have other numbers on each side, so steps name them by slot. */
constexpr int slot_count = 80;
constexpr int root_slot = -1;
constexpr size_t most_pieces = 16;

struct Step {
	Op op = Op::close;
	std::string path, other; /* @other is the new name, or a link's target */
	int slot = 0;
	/* With a @dir, the step takes its *at form: the paths start at these slots. */
	std::optional<int> dir;
	int other_dir = root_slot;
	bool on_dir = false; /* it has no path, and acts on the open file @dir, as fchmod does */
	bool then_close = false;
	int64_t offset = 0; /* or the new size, or the limit on sizes: -1 for none */
	int64_t length = 0;
	std::vector<int64_t> pieces; /* of @length, if the read or write is vectored */
	int flags = 0;               /* or whence, or the mode of fallocate */
	mode_t mode = 0;
	uid_t uid = 0;
	gid_t gid = 0;
	std::array<timespec, 2> times{};
	uint32_t pattern = 0;
	/*
	 * The offset that the data is made or decoded for. Another thread may move the real one,
	 * and both sides must still write the same bytes, so it is asked of the target alone: see
	 * aim().
	 */
	uint64_t origin = 0;

	bool writes() const { return op == Op::write || op == Op::pwrite; }
	/* Whether it puts a pattern in a file, by a write or through a mapping. */
	bool has_data() const { return writes() || op == Op::store; }
	/* These close every descriptor, and whoever makes the steps does the rest. */
	bool ends_mount() const
	{
		return op == Op::mkfs || op == Op::mount || op == Op::unmount || op == Op::resume;
	}
	/* Whether it leaves the times of every file that was there as they were. */
	bool only_looks() const
	{
		for (const Op each :
		     {Op::close, Op::read,    Op::pread,    Op::lseek,    Op::fstat,  Op::fsync,
		      Op::list,  Op::stat,    Op::lstat,    Op::readlink, Op::mmap,   Op::sync,
		      Op::mount, Op::unmount, Op::dup,      Op::getfl,    Op::setfl,  Op::scan,
		      Op::fpath, Op::getcwd,  Op::getdents, Op::access,   Op::statfs, Op::limit,
		      Op::flock, Op::setlk,   Op::fdatasync})
			if (op == each)
				return true;
		return op == Op::open && !(flags & O_TRUNC);
	}
	/* Whether it puts a new descriptor in its slot. */
	bool opens() const { return op == Op::open || op == Op::dup; }
	bool syncs_file() const { return op == Op::fsync || op == Op::fdatasync; }
	bool truncates() const { return op == Op::truncate || op == Op::ftruncate; }
	bool has_mode(int bits) const { return op == Op::fallocate && (flags & bits); }
	bool shifts() const { return has_mode(FALLOC_FL_COLLAPSE_RANGE | FALLOC_FL_INSERT_RANGE); }
	/* Whether it can leave pages past the end of its file. */
	bool keeps() const
	{
		return has_mode(FALLOC_FL_KEEP_SIZE) && !has_mode(FALLOC_FL_PUNCH_HOLE);
	}
	/* The most blocks of a file that it can touch. For a shift, see Stepper::blocks_of(). */
	uint64_t blocks() const;
};

struct StepResult {
	int64_t value = 0; /* 0 for any descriptor */
	Content data;      /* that was read */
	Attributes attributes;
	std::string text; /* a link's target, or a sorted listing */

	bool admits(const StepResult &found) const;
};

/* What a step can run short of. A truncate upwards takes only tables, and may use the reserve. */
enum class Need : uint8_t {
	nothing,
	reserve,
	space
};

/* Makes steps on one file system, and keeps its descriptors. */
class Stepper {
public:
	Stepper(FileSystem &fs, const ExplicitTimes &times) : fs_(fs), times_(times)
	{
		fds_.fill(-1);
	}

	/* To open a slot that is in use closes it first. */
	StepResult run(const Step &step);
	/* For a step that gave ENOSPC on the target: closes what it closed, and does no more. */
	void skip(const Step &step);

	/* Its descriptors have gone with their mount, or with their process. */
	void forget() { fds_.fill(-1); }

	/* Whether it surely has no file open or mapped. */
	bool holds_nothing() const;
	/* -1 if the slot is closed. */
	int fd(int slot) const { return fds_.at(slot); }
	/* Where the step's @path starts, and its @other. */
	At at(const Step &step) const;
	At other_at(const Step &step) const;
	/* Where the step would read or write. */
	uint64_t position(const Step &step);
	/* Sets the origin of a step that moves data. */
	void aim(Step &step);
	/* For a step that has just failed, and so changed nothing. */
	Need need_of(const Step &step);
	uint64_t blocks_of(const Step &step);

private:
	int64_t dispatch(const Step &step, StepResult &result);
	int from_root(const Step &step);
	int from_directory(const Step &step);
	int open(const Step &step);
	int setfl(const Step &step);
	int64_t read(const Step &step, StepResult &result);
	int64_t scan(int fd, Content &data);
	int64_t readlink(const Step &step, StepResult &result);
	int64_t write(const Step &step);
	int64_t stat(const Step &step, StepResult &result);
	int64_t list(const Step &step, StepResult &result);
	int close(int slot);

	FileSystem &fs_;
	const ExplicitTimes &times_;
	std::array<int, slot_count> fds_{};
	/* Of each open file. To ask a target would make it forget what it keeps between writes. */
	std::array<std::shared_ptr<bool>, slot_count> appending_{};
	/* Of the writes that are running. One in which its process dies never frees a local. */
	std::list<std::vector<uint8_t>> buffers_;
	bool has_mapped_ = false;
};

/*
 * Why a target may not answer ENOSPC to a call that touches @blocks, with this space before and
 * after it. That the tree is unchanged is for the oracle to show.
 */
std::optional<Violation> judge_no_space(const std::string &call, Need need, uint64_t blocks,
					Space before, Space after);

} // namespace crashgen::fs
