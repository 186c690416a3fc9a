// SPDX-License-Identifier: MIT
#include "engine/search/cause.h"

#include <algorithm>
#include <cctype>
#include <set>

namespace crashgen {
namespace {

/* A missing fence or a fault lies near. Further callers would only split one bug. */
constexpr size_t near_frames = 4;

/* A module's files are absolute, and their folder would tie the id to where it was built. */
std::string short_label(const Site &site)
{
	const std::string label = site.label();

	return label.rfind('/', 0) == 0 ? label.substr(label.rfind('/') + 1) : label;
}

std::string chain(const std::vector<Site> &frames, size_t most = SIZE_MAX)
{
	std::string text;

	for (size_t i = 0; i < frames.size() && i < most; i++)
		text += (i ? "<" : "") + short_label(frames[i]);
	return text;
}

/* Where the word at @at ends. What is quoted is one word, and so is a path, whatever it holds. */
size_t end_of_word(const std::string &text, size_t at)
{
	const size_t closing =
		text[at] == '`' || text[at] == '\'' ? text.find(text[at], at + 1) : at;

	return std::min(text.find(' ', closing == std::string::npos ? at : closing), text.size());
}

/* A message without its numbers, its paths, what it quotes, and its plurals. */
std::string wording_of(const std::string &text)
{
	const auto is_letter = [](char c) { return std::isalpha(static_cast<unsigned char>(c)); };
	std::string wording;

	for (size_t at = 0, end = 0;
	     (at = text.find_first_not_of(" (", end)) != std::string::npos;) {
		end = end_of_word(text, at);

		std::string word = text.substr(at, end - at);

		if (!is_letter(word[0]) || word.find_first_of("/0123456789") != std::string::npos)
			continue;
		while (!is_letter(word.back()))
			word.pop_back();
		if (word.size() > 3 && word.back() == 's' && word[word.size() - 2] != 's')
			word.pop_back();
		wording += (wording.empty() ? "" : " ") + word;
	}
	return wording;
}

std::string symptom_of(const Violation &violation)
{
	return violation.symptom.empty() ? wording_of(violation.found) : violation.symptom;
}

/* Its arguments differ between workloads. */
std::string operation_of(const Failure &failure)
{
	return failure.call ? failure.call->text.substr(0, failure.call->text.find(' ')) : "";
}

std::string unflushed_part(const Stack &store)
{
	return "unflushed " + chain(store.helpers.empty() ? store.frames() : store.helpers, 2);
}

std::string unfenced_part(const StoreNote &store, const CrashNote &crash)
{
	const std::vector<Site> own = store.stack.frames(), other = crash.stack.frames();
	const auto same = [](const Site &a, const Site &b) { return a.label() == b.label(); };
	const auto [fork, other_fork] =
		std::mismatch(own.rbegin(), own.rend(), other.rbegin(), other.rend(), same);
	const auto below = static_cast<size_t>(own.rend() - fork);

	if (store.thread != crash.thread || store.extent.store < crash.since_marker ||
	    other_fork == other.rend() || !below || below > near_frames)
		return "unfenced " + chain(own, near_frames);
	return "unfenced " + chain(own, below) + " before " + short_label(*other_fork);
}

/* A missing fence lets another line's store overtake. If none did, a write was merely torn, say. */
bool is_overtaken(const CrashNote &crash)
{
	const auto is_alike = [&](const StoreNote &store) {
		return store.stack.site.label() == crash.lost.front().stack.site.label();
	};

	return crash.durable_are_needed &&
	       !std::all_of(crash.durable.begin(), crash.durable.end(), is_alike);
}

/*
 * Later stores may be lost only because they are ordered after the first, or to show its loss. The
 * rule is left out, since one loss breaks now this rule and now that. A fence that is missing in
 * the call and a recovery that fails to redo the store lose the same one, so recovery's part is
 * added.
 */
std::string loss_part(const CrashNote &crash, const RecoveryNote &recovery)
{
	std::string part = unfenced_part(crash.lost.front(), crash);

	for (const StoreNote &store : crash.lost)
		if (store.lacks == Lack::flush)
			return unflushed_part(store.stack);
	if (!is_overtaken(crash))
		part += "|alone";
	if (!crash.step.function.empty())
		part += "|in " + crash.step.function;
	if (!recovery.step.function.empty())
		part += "|undone " + recovery.step.function;
	if (!recovery.redone_at.empty())
		part += "|redone at " + recovery.redone_at;
	return part;
}

std::string lines_part(const CrashNote &crash)
{
	std::string part =
		"|" + (crash.stack.empty() ? crash.phase : short_label(crash.stack.site));
	std::set<std::string> sites;

	for (const StoreNote &store : crash.lost)
		sites.insert(short_label(store.stack.site));
	for (const std::string &site : sites)
		part += "|" + site;
	return part;
}

std::string place_part(const Failure &failure)
{
	const CrashNote &crash = failure.crashes.back();
	const bool in_recovery = failure.crashes.size() > 1;

	if (!in_recovery && !crash.follows_store)
		return "|any crash";
	if (!crash.stack.empty())
		return "|" + chain(crash.stack.frames());
	return "|" + crash.phase + (in_recovery ? "" : "|" + operation_of(failure));
}

/* A bug in recovery is the same bug whichever crash came first, so only the last one counts. */
std::string crash_cause(const Failure &failure, bool faulted)
{
	const CrashNote &crash = failure.crashes.back();
	const RecoveryNote &recovery = failure.recovery;
	const std::string &rule = failure.violation.rule;
	const auto has_callers = [](const StoreNote &store) {
		return !store.stack.callers.empty();
	};

	if (std::any_of(crash.lost.begin(), crash.lost.end(), has_callers))
		return loss_part(crash, recovery);
	if (faulted)
		return rule;
	if (!crash.lost.empty())
		return rule + lines_part(crash);
	if (recovery.end == RecoveryNote::End::undone)
		return "undone " + recovery.step.function + "|" + wording_of(recovery.found);
	return rule + "|" + symptom_of(failure.violation) + place_part(failure);
}

std::string run_cause(const Failure &failure, bool faulted)
{
	const std::string &rule = failure.violation.rule;

	if (faulted)
		return rule;
	if (!failure.violation.cause.empty())
		return rule + "|run|" + failure.violation.cause;
	return rule + "|run|" + operation_of(failure) + "|" + symptom_of(failure.violation) +
	       (failure.last_store.empty() ? "" : "|" + chain(failure.last_store.frames()));
}

/* Its line alone, and no folder, which would tie the id to where the program was built. */
void keep_line(Stack &stack)
{
	std::string &file = stack.site.file;
	const size_t slash = file.rfind('/');

	/* A log names a fence "? (after FILE:LINE)". */
	if (const size_t start = file.rfind("? (after ", 0) == 0 ? file.find("r ") + 2 : 0;
	    slash != std::string::npos)
		file.erase(start, slash + 1 - start);
	stack.helpers.clear();
	stack.callers.clear();
}

} // namespace

std::string kind_of_failure(const Violation &violation, const Moment &moment, bool in_recovery)
{
	const char *when = moment.running.empty() ? "returned" : "running";

	return violation.rule + "|" + (in_recovery ? "recovery" : when) + "|" +
	       wording_of(violation.expected) + "|" + symptom_of(violation);
}

std::string cause_in_program(Failure failure)
{
	for (CrashNote &crash : failure.crashes) {
		keep_line(crash.stack);
		for (StoreNote &store : crash.lost)
			keep_line(store.stack);
	}
	keep_line(failure.fault);
	return cause_of(failure);
}

std::string cause_of(const Failure &failure)
{
	/* Where a loop is stopped is chance, so a hang is not grouped by it. */
	const bool faulted = !failure.fault.empty() && failure.violation.rule != "hang";
	const std::string cause = failure.crashes.empty() ? run_cause(failure, faulted)
							  : crash_cause(failure, faulted);

	return faulted ? cause + "|" + chain(failure.fault.frames(), near_frames) : cause;
}

} // namespace crashgen
