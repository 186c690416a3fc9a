// SPDX-License-Identifier: MIT
/*
 * The user's command where no crash has come: on a new file system that holds a copy of the
 * directory. That gives a dump its references, and shows whether the command's answers can be
 * believed, as check/command/vetting.h does for a pool. None of this is recorded.
 */
#pragma once

#include "check/dump/comparer.h"
#include "check/guest/guest.h"
#include "subject.h"

namespace crashgen::program {

/* It throws where the answers cannot be believed. */
class Rehearsal {
public:
	Rehearsal(guest::Guest &guest, ProgramSubject &subject, const ProgramOptions &options,
		  const Trace &trace, Observer &observer);

	dump::Reference dump(const std::string &copy);

	/* @image is the one before the run. */
	void before_search(Image &image);
	/* After a search that reached its end. */
	void after_search();

	/* Why the command's stores are not crashed, or nothing. */
	const std::string &uncrashed() const { return uncrashed_; }
	/* What the command looked for, and only this machine has. */
	const std::set<std::string> &missing() const { return missing_; }

private:
	struct Take {
		bool has_markers = false; /* It is told of them all. */
		bool is_sample = false;   /* Its standard output is kept, as a dump's is. */
		bool is_traced = false;
		guest::Era era = guest::Era::recovery;
	};

	std::string all_markers() const;
	void perform(const std::function<void()> &body);
	command::Ending run(const Take &take);
	command::Ending run_on(const std::string &copy, const Take &take);
	command::Ending traced_on(const std::string &copy, bool has_markers);
	void require_same_output(const std::string &copy, bool has_markers,
				 const std::string &name);
	void require_contents_dumped(Image &image);
	void spare_unless_repeatable(const std::string &copy, bool has_markers);

	guest::Guest &guest_;
	ProgramSubject &subject_;
	Stage &stage_;
	const Diary &diary_;
	const command::Options &check_;
	const Trace &trace_;
	Observer &observer_;
	std::string uncrashed_;
	std::string advice_;
	std::set<std::string> missing_;
};

} // namespace crashgen::program
