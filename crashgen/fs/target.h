// SPDX-License-Identifier: MIT
/*
 * A target is a file system under test. It says how it is formatted, recovered and checked, and
 * offers its calls as a FileSystem. All the rest of a crash test is the same for every target:
 * make_file_subject() adds it.
 */
#pragma once

#include "file_system.h"
#include "record/subject.h"

namespace crashgen::fs {

/* From statfs. */
struct Space {
	uint64_t available_blocks = 0, free_blocks = 0, free_inodes = 0;
	uint64_t slack = 0;  /* the blocks that any call may need for the target's own records */
	bool shared = false; /* others take space too, so a fall in it proves no leak */

	/* Whether a call that touches this many blocks may give ENOSPC. */
	bool is_short_of(uint64_t blocks) const
	{
		return !free_inodes || available_blocks < blocks + blocks / 64 + slack;
	}
};

struct FsckReport {
	std::optional<std::string> problem; /* the first */
	uint64_t orphans = 0; /* files with no name, which is right while they are open */
};

/* The options of the step `mount`. */
struct Mounting {
	bool module = false;      /* the kernel module's back end, in place of the embedded one */
	bool small_pages = false; /* no file gets a huge page */
	/* The routines to ask for, such as "clwb" and "avx2". Empty for the best. */
	const char *flush = "", *copy = "";
	bool disk = false; /* the image is a file on a disk, where only msync makes it durable */
	bool mapped_buffers = false; /* what is read and written lies in a mapped file */

	/* From MOUNTINGS in workloads/arguments.py. */
	static Mounting of(int bits)
	{
		constexpr const char *flushes[] = {"", "clwb", "clflushopt", "clflush"};
		constexpr const char *copies[] = {"", "avx512", "avx2", "sse2"};

		return {(bits & 1) != 0,       (bits & 2) != 0,  flushes[bits >> 2 & 3],
			copies[bits >> 4 & 3], (bits & 64) != 0, (bits & 128) != 0};
	}

	bool has_usual_routines() const { return !*flush && !*copy && !disk; }
};

class Target {
public:
	/* Why it could not be mounted, or nothing. */
	using Refusal = std::optional<std::string>;

	virtual ~Target() = default;

	/* Starts a run on @machine, whose calls are made as @user. Nothing is mounted. */
	virtual void begin(Machine &machine, const Identity &user) = 0;
	/* Makes an empty file system, whose root is that user's and has mode 0755. */
	virtual Refusal format(unsigned int log_slots) = 0;
	virtual Refusal mount(const Mounting &how) = 0;
	virtual Refusal unmount() = 0;
	/* The process dies inside @calls. One that @survives has the target mounted, and goes on.
	 */
	virtual void die_in(const std::function<void()> & /* calls */, bool /* survives */)
	{
		throw BadInput("no process can be made to die on this target");
	}

	/* Forgets all that was open, and mounts what a crash has left. */
	virtual Refusal recover(Machine &machine) = 0;

	/* As in Subject. */
	virtual void release() {}

	/* These are for a target that is mounted. They may throw Broken. */
	/* The same object, through all the mounts of a run. */
	virtual FileSystem &files() = 0;
	virtual Space space() = 0;
	virtual FsckReport fsck() { return {}; }
	/* The probe has written all that it will, and has nothing open. */
	virtual void before_deleting() {}
	/* It has deleted everything. If there is an @empty, all of that space must be back. */
	virtual void after_deleting(const std::optional<Space> &empty);
	/* If not, the probe does without fallocate. */
	virtual bool can_allocate() const { return true; }
	/* If not, it grows files by writes. */
	virtual bool can_truncate() const { return true; }
	/* Makes later calls as another user. If a target cannot, its files() say heeds_modes(). */
	virtual void act_for(const Identity &) {}
	/* If not, every workload acts as this process, on the oracle too. */
	virtual bool can_act_for_others() const { return false; }
	/*
	 * All that its later calls depend on, beyond the image and the memory of the machine and
	 * the library. A target that cannot tell gives nothing, and no states share their checks.
	 */
	virtual std::optional<std::string> surroundings() const { return std::nullopt; }
	/*
	 * A peer is any file system but ctFS. It may lack a call, and is not held to what only ctFS
	 * promises: docs/crash-contract.md has the list.
	 */
	virtual bool is_peer() const { return false; }
	/* Whether it may hold changes back in memory, so that the set-up must end with a sync. */
	virtual bool defers() const { return false; }
	/* Moves the target's clock, if the test controls it. */
	virtual void tick() {}
	/* Its time in nanoseconds, if files() has_fixed_clock(). */
	virtual int64_t now() const { return 0; }
};

} // namespace crashgen::fs
