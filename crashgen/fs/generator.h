// SPDX-License-Identifier: MIT
/* Seeded random steps, aimed by looking at the oracle's tree. */
#pragma once

#include "step.h"

#include <random>

namespace crashgen::fs {

class Generator {
public:
	static constexpr int slots = 12;

	/* @oracle and @stepper are only looked at. */
	Generator(uint64_t seed, FileSystem &oracle, Stepper &stepper);

	Step next();
	/* Learns which paths exist. */
	void study(const Tree &tree);
	void act_for(uid_t user) { user_ = user; }
	/* The times that its steps can set. */
	static ExplicitTimes times();
	/* For now and then: a root that stayed shut would make every later call fail alike. */
	static Step opening_of_root();

	uint64_t below(uint64_t bound) { return random_() % bound; }
	bool one_in(uint64_t odds) { return !below(odds); }

private:
	template <typename T>
	T pick(std::initializer_list<T> choices)
	{
		return choices.begin()[below(choices.size())];
	}

	Op op();
	std::string name();
	std::string known(const std::vector<std::string> &paths);
	std::string fresh();
	std::string existing(Op op);
	std::string twisted(std::string path);
	std::string target();
	int open_flags();
	mode_t mode();
	int64_t offset(const Step &step);
	int64_t length();
	timespec time();
	void choose_mode(Step &step);
	void choose_pieces(Step &step);
	int directory_for(std::string &path);
	void start_at_directory(Step &step);
	void aim_at_descriptor(Step &step);
	void aim_at_path(Step &step);
	bool is_comparable(const Step &step);

	std::mt19937_64 random_;
	FileSystem &oracle_;
	Stepper &stepper_;
	uid_t user_;
	int protects_regular_ = 2;
	std::vector<std::string> directories_{""}, files_, links_;
	uint32_t writes_ = 0;
};

/* Whether the step acts on the descriptor in its slot, and has no path of its own. */
constexpr bool takes_descriptor(Op op)
{
	return op > Op::open && op <= Op::list;
}

/* The step on one line, with all that it takes. */
std::string describe(const Step &step);

} // namespace crashgen::fs
