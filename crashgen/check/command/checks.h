// SPDX-License-Identifier: MIT
/*
 * The user's checker, run once for each image and set of markers. Each job is a child process with
 * a private copy of its own; it ends, with its checker, when this process does in any way.
 */
#ifndef CRASHGEN_EXTERNAL_CHECKS_H
#define CRASHGEN_EXTERNAL_CHECKS_H

#include <csignal>
#include <functional>
#include <memory>
#include <set>
#include <unordered_map>

#include "check/command/pool.h"
#include "check/command/shell.h"
#include "check/command/watch.h"
#include "engine/model/image.h"
#include "support/child.h"

namespace crashgen::external {

/* Set by a signal. A wait for a check then throws Interrupted. */
extern volatile std::sig_atomic_t interrupted;

struct Interrupted : std::runtime_error {
	Interrupted() : std::runtime_error("interrupted") {}
};

/* A checker is told the markers before the crash, so an image alone does not decide its answer. */
struct Question {
	Digest image;
	size_t markers;

	bool operator==(const Question &other) const
	{
		return image == other.image && markers == other.markers;
	}
};

struct QuestionHash {
	size_t operator()(const Question &question) const
	{
		return DigestHash()(question.image) + question.markers;
	}
};

struct CheckOptions {
	std::string command;
	std::string scratch;
	std::string name;    /* of each copy */
	std::string watched; /* the user's pool, if the checker is to be watched */
	double timeout = 10;
	size_t jobs = 1;
};

class Checks {
public:
	/* CTFS_MARKERS has the newest markers that fit in this. Linux allows a variable 128 KiB. */
	static constexpr size_t max_marker_variable = 100000;

	struct Check {
		const Ending *ending = nullptr; /* null while it runs */
		bool counted = false;           /* for the caller */
	};

	Checks(Pool &pool, const Trace &trace, CheckOptions options);
	~Checks();

	/* Null if nobody has asked it. */
	Check *find(const Question &question);
	/* Starts the checker on the pool as it stands, unless that has been done. */
	Check &start(const Question &question);
	const Ending &finish(const Check &check);
	/* Returns once start() need not wait. */
	void make_room();

	size_t jobs() const { return options_.jobs; }
	/* As the first check showed them, but for the use, which is the most that any has made. */
	const Habits &habits() const { return habits_; }
	const std::vector<std::string_view> &markers() const { return markers_; }
	bool markers_fit_variable() const { return marker_text_.size() <= max_marker_variable; }

private:
	struct Slot;

	Slot *idle_slot();
	void collect();
	int serve(Channel &channel, const uint8_t *lines);
	void export_markers(size_t count, const std::string &path) const;

	Pool &pool_;
	CheckOptions options_;
	std::string marker_text_; /* a line each */
	std::vector<std::string_view> markers_;
	std::vector<std::unique_ptr<Slot>> slots_;
	std::unordered_map<Question, Check, QuestionHash> checks_;
	std::set<Ending> endings_;
	Habits habits_;
};

} // namespace crashgen::external

#endif
