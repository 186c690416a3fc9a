// SPDX-License-Identifier: MIT
#include "subject.h"

namespace crashgen::program {
namespace {

using command::Role;

/* An observation is one that the command made, or else a violation. */
std::string observed(const std::string &text)
{
	return '+' + text;
}

std::string observed(const Violation &violation)
{
	fs::Writer out;

	for (const std::string &text : {violation.rule, violation.expected, violation.found})
		out.text(text);
	return '-' + out.take();
}

} // namespace

std::optional<Violation> ProgramSubject::run(Machine &machine)
try {
	stage_.take_outside();
	stage_.volume().agent().set_mode(job_.subject.mode);
	if (!job_.recording.empty())
		stage_.volume().format({});
	else
		record(machine);
	link_.spoil(); /* No check may find what the program has left outside its directory. */
	return std::nullopt;
} catch (const fs::Broken &broken) {
	return broken.violation;
}

void ProgramSubject::record(Machine &machine)
{
	const std::string first = program_.contents.empty() ? "" : stage_.copy(program_.contents);

	diary_ = {Copies(), {}, 0, diary_.spares_command};
	if (is_held_)
		stage_.hasten_commits();
	stage_.lay_out(first, guest::Era::run);
	if (!first.empty()) {
		stage_.sync();
		stage_.unmount();
		stage_.mount(guest::Era::run);
	}
	diary_.copies.add(first);
	machine.end_setup();

	const MarkedRegion &region = options_.pace.region;
	bool is_inside = !region.from;
	const auto on_change = [&](const std::string &call) {
		return is_held_ && is_inside && holds_.wants(call);
	};
	/* A checker needs copies only until one shows that the program does something. */
	const auto on_halt = [&](Halt halt, const std::string &text) {
		if (halt.is_sync && diary_.has_markers())
			return false;
		diary_.halts.push_back(std::move(halt));
		machine.mark(text);
		is_inside = text == region.from || (is_inside && text != region.to);
		return options_.check.role == Role::dump || diary_.copies.size() == 1;
	};
	try {
		stage_.run_program(
			on_halt,
			[this](const std::string &copy) {
				if (!diary_.halts.empty())
					diary_.halts.back().copy = diary_.copies.add(copy);
			},
			on_change);
	} catch (const guest::Lost &lost) {
		if (lost.violation.rule != rule_of_hang)
			throw;
		throw std::runtime_error(
			program_.argv[0] +
			" ran for 10 minutes with no marker or sync: either it or the "
			"file system hangs\n" +
			lost.console);
	}
	outside_ = stage_.take_outside();
	diary_.last_copy = diary_.copies.add(stage_.copy());
	stage_.sync();
}

bool ProgramSubject::reads_markers() const
{
	return options_.check.role == Role::checker && diary_.has_markers();
}

void ProgramSubject::recover(Machine &machine)
try {
	refusal_.reset();
	stage_.mount(guest::Era::recovery);
	if (!diary_.spares_command)
		begin_check(machine);
	else
		open_directory(); /* A library recovers as the first process starts. */
} catch (const fs::Broken &broken) {
	refusal_ = broken.violation;
}

void ProgramSubject::begin_check(Machine &machine)
{
	/* A checker must allow a directory with nothing in it, and might allow none at all. */
	if (!stage_.volume().agent().needs_server())
		open_directory();
	stage_.begin_check(reads_markers() ? diary_.marker_lines(machine.markers()) : "",
			   options_.check.role);
}

std::string ProgramSubject::observe(Machine &machine)
try {
	if (refusal_)
		return observed(*refusal_);
	if (diary_.spares_command)
		begin_check(machine);

	const Outcome outcome = command::outcome_of(stage_.end_check(), options_.check.role);
	const bool failed = outcome.fault ||
			    (options_.check.role == Role::checker && !outcome.observation.empty());

	link_.note_output(outcome.output);
	/* A library may recover only as a program starts, and so have failed in its name. */
	if (failed && stage_.volume().agent().needs_server())
		open_directory();
	stage_.unmount();
	if (const std::optional<std::string> problem = stage_.volume().fsck())
		throw fs::Broken("fsck", "the file system's fsck is clean after recovery",
				 *problem);
	return outcome.fault ? observed(*outcome.fault) : observed(outcome.observation);
} catch (const fs::Broken &broken) {
	return observed(broken.violation);
}

void ProgramSubject::open_directory()
{
	if (const auto refusal = stage_.volume().open_root())
		throw fs::Broken(rule_of_refusal, "the file system has the program's directory",
				 "opening it gives " + *refusal);
}

void ProgramSubject::release(Machine &)
{
	stage_.volume().release();
}

void ProgramSubject::note_fault(const Violation &fault)
{
	has_objected_ = true;
	judge_->note_fault(fault);
}

std::optional<Violation> ProgramSubject::judge(const std::string &observation, const Moment &moment)
{
	std::optional<Violation> violation;

	if (observation.at(0) == '+') {
		violation = judge_->judge(observation.substr(1), moment);
	} else {
		fs::Reader in(std::string_view(observation).substr(1));
		const auto next = [&] { return std::string(in.text()); };

		note_fault(violation.emplace(Violation{next(), next(), next()}));
	}
	has_objected_ |= violation.has_value();
	return violation;
}

} // namespace crashgen::program
