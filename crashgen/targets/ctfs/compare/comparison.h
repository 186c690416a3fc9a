// SPDX-License-Identifier: MIT
/* Makes the same random calls on a mounted ctFS and on Linux, and stops at the first difference. */
#pragma once

#include "fs/generator.h"
#include "fs/linux_fs.h"
#include "targets/ctfs/ctfs.h"

#include <deque>
#include <map>

namespace crashgen::fs {

struct Tally {
	uint64_t calls = 0, trees = 0;
	std::map<std::string, uint64_t> successes; /* by call */
	std::map<std::string, uint64_t> errors;    /* by errno */
};

class Comparison {
public:
	/* With @many_users the process must be root, and acts for several users in turn. */
	Comparison(const Scratch &scratch, uint64_t seed, bool many_users);

	/* These throw Broken. The ctFS starts empty, and may be mounted anew between rounds. */
	void round(Ctfs &fs, uint64_t calls, bool nearly_full);
	void delete_everything(Ctfs &fs);

	const Tally &tally() const { return tally_; }
	/* The last calls, oldest first. */
	const std::deque<std::string> &recent() const { return recent_; }

private:
	int64_t make(Ctfs &fs, Stepper &stepper, Step step);
	Tree compare_trees(Ctfs &fs);
	void add_ballast(Ctfs &fs, Stepper &stepper);
	void act_for(Ctfs &fs, const Identity &identity);

	const bool many_users_;
	const Identity self_ = Identity::of(User::process);
	const ExplicitTimes times_;
	LinuxFs linux_;
	Stepper oracle_;
	Generator generator_;
	uid_t user_;
	Tally tally_;
	std::deque<std::string> recent_;
};

} // namespace crashgen::fs
