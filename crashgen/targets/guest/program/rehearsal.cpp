// SPDX-License-Identifier: MIT
#include "rehearsal.h"

#include <filesystem>

#include "check/command/refusals.h"
#include "damage.h"

namespace crashgen::program {

using command::Ending;
using command::Role;

Rehearsal::Rehearsal(guest::Guest &guest, ProgramSubject &subject, const ProgramOptions &options,
		     const Trace &trace, Observer &observer)
	: guest_(guest), subject_(subject), stage_(subject.stage()), diary_(subject.diary()),
	  check_(options.check), trace_(trace), observer_(observer)
{
}

std::string Rehearsal::all_markers() const
{
	std::vector<std::string> texts;

	for (const Event &event : trace_.events)
		if (event.kind == Kind::marker)
			texts.push_back(trace_.one_line(event));
	return diary_.marker_lines(texts);
}

void Rehearsal::perform(const std::function<void()> &body)
{
	const std::string failure =
		"the file system fails with no crash, on a copy of the directory: ";

	observer_.heed_interrupt();
	guest_.begin(check_.timeout);
	guest_.desk().watch({});
	try {
		body();
		stage_.volume().release();
	} catch (const guest::Lost &lost) {
		throw std::runtime_error(failure + lost.violation.found + "\n" + lost.console);
	} catch (const fs::Broken &broken) {
		throw std::runtime_error(failure + broken.violation.found);
	}
}

/* A command that loops is stopped with its whole guest, which has nothing mounted afterwards. */
Ending Rehearsal::run(const Take &take)
try {
	stage_.begin_check(take.has_markers ? all_markers() : "",
			   take.is_sample ? Role::dump : check_.role, take.is_traced);
	return stage_.end_check();
} catch (const guest::Lost &lost) {
	if (lost.violation.rule != rule_of_hang)
		throw;
	guest_.begin(check_.timeout);
	return command::ending_of_hang(check_.timeout, {});
}

Ending Rehearsal::run_on(const std::string &copy, const Take &take)
{
	Ending ending;

	perform([&] {
		stage_.lay_out(copy, take.era);
		ending = run(take);
	});
	return ending;
}

dump::Reference Rehearsal::dump(const std::string &copy)
{
	Ending ending = run_on(copy, {});

	return {std::move(ending.dump), ending.found, ending.rule == rule_of_hang};
}

/* A shell goes on if a program is missing, so `! missing {}` would pass every state. */
Ending Rehearsal::traced_on(const std::string &copy, bool has_markers)
{
	stage_.take_outside();

	const Ending ending = run_on(copy, {has_markers, false, true});
	const Outside outside = stage_.take_outside();

	advice_ = stage_.advice(outside);
	for (const std::string &path : stage_.not_brought(outside.missing)) {
		if (!std::filesystem::is_regular_file(path))
			continue;
		if (!access(path.c_str(), X_OK) && path.find(".so") == std::string::npos)
			throw BadInput(std::string("the ") + name_of(check_.role) + " needs " +
				       path + ", which the guest lacks; add --bring " +
				       command::shell_word(path));
		missing_.insert(path);
	}
	return ending;
}

/* The two runs have different clocks. */
void Rehearsal::require_same_output(const std::string &copy, bool has_markers,
				    const std::string &name)
{
	const Ending one = run_on(copy, {has_markers, true});
	const Ending other = run_on(copy, {has_markers, true, false, guest::Era::run});

	if (one.rule != other.rule || one.dump != other.dump)
		command::refuse_varying(check_.role, name, one, other);
}

/* A copy has other inodes and times, and may list its names in another order. */
void Rehearsal::require_contents_dumped(Image &image)
{
	const std::string last = diary_.copies.at(diary_.last_copy);
	const Image::Scope scope(image);
	std::optional<Ending> found;

	image.apply(trace_);
	try {
		perform([&] {
			guest_.medium().put(image);
			stage_.mount(guest::Era::recovery);
			if (stage_.copy() == last)
				found = run({});
		});
	} catch (const Interrupted &) {
		throw;
	} catch (const std::runtime_error &) {
		guest_.spoil(); /* The search finds this state, and reports it. */
	}
	if (!found || !found->rule.empty())
		return;
	if (const Ending copied = run_on(last, {});
	    copied.dump != found->dump || !copied.rule.empty())
		command::refuse_unlike_copy(*found, copied);
}

/* As in Vetting::begin_recording(): a command that goes on to change the data is no recovery. */
void Rehearsal::spare_unless_repeatable(const std::string &copy, bool has_markers)
{
	perform([&] {
		stage_.lay_out(copy, guest::Era::recovery);

		const Ending first = run({has_markers});
		if (!first.rule.empty() || stage_.has_paused())
			return;
		if (const Ending again = run({has_markers});
		    !again.rule.empty() || again.dump != first.dump)
			uncrashed_ = command::unrepeatable(check_.role);
	});
	subject_.diary().spares_command = !uncrashed_.empty();
}

void Rehearsal::before_search(Image &image)
{
	const std::string first = diary_.copies.at(0), last = diary_.copies.at(diary_.last_copy);

	if (const Ending ending = traced_on(first, false); !ending.rule.empty())
		command::refuse_failing(
			check_.role, ending,
			advice_ + (first.empty()
					   ? "\nA crash can come before the program has made its "
					     "files, so it must accept an empty directory. Or give "
					     "the first contents, with --image FOLDER."
					   : ""));
	spare_unless_repeatable(first, false);
	if (!traced_on(last, true).rule.empty())
		return; /* The search reports that. */
	require_same_output(last, true, "the directory as the run left it");
	if (check_.role == Role::dump)
		require_contents_dumped(image);
	if (uncrashed_.empty())
		spare_unless_repeatable(last, true);
}

/* A dump that is blind is noticed by its judge. */
void Rehearsal::after_search()
{
	if (check_.role == Role::dump || subject_.has_objected())
		return;

	/* A program may end by removing what it has made. */
	std::string copy = diary_.copies.at(diary_.last_copy);
	for (size_t number = diary_.copies.size(); copy.empty() && number--;)
		copy = diary_.copies.at(number);
	for (unsigned int round = 0; round < damaged_copies; round++)
		if (!run_on(damaged(copy, round), {true}).rule.empty())
			return;
	throw BadInput(
		"the checker cannot fail: it also passed " + std::to_string(damaged_copies) +
		" directories in which files were removed, cut short or filled with noise. It "
		"must judge the directory that takes the place of {} in --check, and exit "
		"with 1 if that is wrong" +
		std::string(stage_.volume().agent().needs_server()
				    ? ". A static program does not see a preloaded file system"
				    : ""));
}

} // namespace crashgen::program
