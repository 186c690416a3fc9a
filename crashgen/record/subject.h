// SPDX-License-Identifier: MIT
/*
 * A subject is code that is recorded, recovered and judged inside the worker's own process.
 *
 * The engine calls run() once for each schedule. Then, for each crash state of that run, it calls
 * recover() and observe() on the crash image, and judge() on what was observed. It undoes every
 * store to the image itself.
 */
#pragma once

#include <dlfcn.h>

#include <functional>
#include <memory>

#include "engine/search/judge.h"
#include "record/processor.h"
#include "record/sharing.h"
#include "support/errors.h"

namespace crashgen {

namespace guest {
class Link; /* record/qemu/link.h */
}

/* Every byte of an image holds this before a run. */
constexpr uint8_t poison = 0xdb;

/* A build of the code under test. */
class Library {
public:
	virtual ~Library() = default;
	/* Throws BadInput if there is none. */
	virtual void *symbol(const char *name) const = 0;

	/* For example: library.function<decltype(ctu_open)>("ctu_open"). */
	template <typename Function>
	Function *function(const char *name) const
	{
		return reinterpret_cast<Function *>(symbol(name));
	}
};

/* One in a file. It stays loaded for the life of the process. */
class SharedLibrary : public Library {
public:
	/* Throws BadInput. @path must hold a slash, or dlopen() would search for it. */
	/* NOLINTNEXTLINE(clang-analyzer-optin.taint.GenericTaint): running it is the job */
	explicit SharedLibrary(const std::string &path)
		: path_(path), handle_(dlopen(path.c_str(), RTLD_NOW))
	{
		if (!handle_)
			throw BadInput(dlerror());
	}

	void *symbol(const char *name) const override
	{
		if (void *address = dlsym(handle_, name))
			return address;
		throw BadInput(path_ + " has no symbol " + name);
	}

protected:
	std::string path_;
	void *handle_;
};

/* What a subject runs on. It is the same object, with the same image address, throughout a job. */
class Machine {
public:
	virtual ~Machine() = default;

	/* Aligned to 2 MiB. Only the library, and read() below, may touch it. */
	virtual uint8_t *image() = 0;
	virtual uint64_t image_size() const = 0;
	/* A memcpy out of the image that the search sees. A load that it misses is a false pass. */
	virtual void read(void *to, const void *from, size_t len) = 0;

	/*
	 * Volatile memory: zeroed, aligned to 64 bytes, null past 1 GiB in all. It is all dropped
	 * before each run() and recover(), as in a crash, and there is no other way to free it.
	 */
	virtual void *allocate(size_t size) = 0;
	/* For observe() only. Null if each state's checks must run. */
	virtual Sharing *sharing() { return nullptr; }

	/* For run() only. */
	virtual Processor &processor()
	{
		throw BadInput("this machine has no choice of processor");
	}

	/* The guest that has the image as its device. Then image() is not for the subject. */
	virtual guest::Link &guest() { throw BadInput("this target needs a worker with --guest"); }

	/*
	 * Markers, for run() only. Stores before the first begin_call() are set-up: they count as
	 * durable and are not crashed. @call is the subject's own number, shown to the user as it
	 * is, and @text is the call as the user would write it.
	 */
	virtual void begin_call(uint32_t call, const std::string &text) = 0;
	virtual void end_call(uint32_t call) = 0;
	/* Ends the set-up of a run in a guest that has no calls. */
	virtual void end_setup() {}
	/* In a guest, for a program: a marker with no call. observe() is told of those passed. */
	virtual void mark(const std::string &) {}
	virtual std::vector<std::string> markers() const { return {}; }
	/*
	 * For run() only: a piece of work that has no markers has ended, such as a call of the
	 * set-up. The limits by which code counts as looping start again, as they do at a marker.
	 */
	virtual void note_progress() {}
	/* For observe(): coverage counts what runs meanwhile as part of the recovery. */
	virtual void count_as_recovery(bool) {}

	/*
	 * Runs up to 8 bodies as threads 1, 2, ... until all have returned; for run() only. They
	 * are coroutines, and switch only at fences, yield() and wait(), as the job's schedule
	 * says.
	 */
	virtual void parallel(const std::vector<std::function<void()>> &bodies) = 0;
	/* 0 outside parallel(). */
	virtual unsigned int thread() const = 0;
	/* Another thread may run now. Call it at lock operations. Does nothing outside parallel().
	 */
	virtual void yield() = 0;
	/* Blocks until @ready. If no thread can go on, also outside parallel(), that is a finding.
	 */
	virtual void wait(const std::function<bool()> &ready) = 0;

	/*
	 * These two cut @body short, for run() only. The job's schedule says where, and there is a
	 * schedule for each place.
	 *
	 * In the first its process dies, before a store, a flush or a yield(), or else at its end.
	 * It is left by longjmp. The second is for set-up: @body runs whole, and the image then
	 * becomes one that a crash inside it could have left.
	 */
	virtual void die_in(const std::function<void()> &) { throw cannot_cut(); }
	virtual void crash_in(const std::function<void()> &) { throw cannot_cut(); }

private:
	static BadInput cannot_cut()
	{
		return BadInput{
			"only the built-in recorder can cut a call short with die or crash"};
	}
};

/*
 * If the library faults or loops, the engine leaves run(), recover() or observe() by longjmp. So
 * recover() must start from nothing, and resources belong in members, not in locals.
 */
class Subject : public Judge {
public:
	/* A multiple of 4 KiB, up to 2 GiB. Each run scans the image once, so keep it small. */
	virtual uint64_t image_size() const = 0;

	/*
	 * Formats the poisoned image, does the set-up and makes the calls. The same schedule must
	 * give the same stores. Returns what was wrong with no crash at all, such as an errno.
	 */
	virtual std::optional<Violation> run(Machine &machine) = 0;

	/* A hash of what the calls of the last run() answered, unless run() alone can judge that.
	 */
	virtual uint64_t answers() const { return 0; }

	/* Of the last run(). */
	virtual Lacks lacks() const { return {}; }

	/* Recovers the image. At depth 2 and more, it is these stores that are crashed. */
	virtual void recover(Machine &machine) = 0;

	/*
	 * Follows each recover(), failed or not. Runs every check, and may store to the image.
	 * Returns all that judge() needs, in any encoding. With recover() it must be a pure
	 * function of the image: the same loads, stores and result whatever the moment, the
	 * schedule or the states before. Results are cached and compared, so shorter is faster.
	 */
	virtual std::string observe(Machine &machine) = 0;

	/*
	 * In a guest, it follows each run() and observe(), and lets go of the device. What it
	 * stores after a run is not crashed.
	 */
	virtual void release(Machine &) {}
	/* Whether its checks depend on Machine::markers(), beside the image. */
	virtual bool reads_markers() const { return false; }
};

struct SubjectOptions {
	std::string name;     /* the job's "subject", which may be empty */
	std::string workload; /* in the subject's canonical form */
	std::string mode;
	uint64_t seed = 0;
	/* If false, run() starts no process and touches no file, and judge() cannot be called. */
	bool consult_oracle = true;
};

/* Makes the subject of one job. A process makes many, one at a time. */
using SubjectFactory = std::unique_ptr<Subject>(const Library &library,
						const SubjectOptions &options);

/* The factory of crashgen-worker. targets/ defines it, in the CMake target crashgen_targets. */
SubjectFactory make_subject;

} // namespace crashgen
