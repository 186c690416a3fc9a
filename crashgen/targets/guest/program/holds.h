// SPDX-License-Identifier: MIT
/*
 * A file system that promises only what was synced commits the rest when a timer says so, which can
 * be between any two calls. A quick program ends before that: `echo new >file` would reach the
 * device whole, and never as the empty file that a crash can leave of it.
 *
 * So in a second run the program is held after its calls that change the directory, while the
 * guest's clock runs on. Idle time costs a guest nothing, but each commit has crash points, so a
 * long program is held only after some of its calls.
 */
#pragma once

#include <map>
#include <string>

namespace crashgen::program {

/* ext4 commits after 5 s, and XFS is told to. Data is written back only after 30. */
constexpr unsigned int seconds_of_a_hold = 6;

class Holds {
public:
	static constexpr uint64_t most = 64;

	/* Of one @call on one file, such as "write {}/db": the first four, the 8th, the 16th, ...
	 */
	bool wants(const std::string &call)
	{
		const uint64_t time = held_ < most ? ++times_[call] : 0;
		const bool holds = time && (time < 4 || !(time & (time - 1)));

		calls_++;
		held_ += holds;
		return holds;
	}

	uint64_t calls() const { return calls_; }
	uint64_t held() const { return held_; }

private:
	std::map<std::string, uint64_t> times_;
	uint64_t calls_ = 0, held_ = 0;
};

} // namespace crashgen::program
