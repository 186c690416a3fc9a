// SPDX-License-Identifier: MIT
#include "check/dump/boundaries.h"

#include <algorithm>

namespace crashgen::dump {
namespace {

constexpr size_t marker_bytes_shown = 60;

template <typename Predicate>
std::vector<Boundary> markers_as(Boundary::Type type, const Trace &trace, const Predicate &counts)
{
	std::vector<Boundary> found;

	for (size_t i = 0; i < trace.events.size(); i++)
		if (const Event &event = trace.events[i];
		    event.kind == Kind::marker && counts(trace.text(event)))
			found.push_back({i + 1, event.thread, type, found.size() + 1});
	return found;
}

std::vector<Boundary> ends_of(const std::vector<Transaction> &transactions)
{
	std::vector<Boundary> found;
	size_t number = 0;

	for (const Transaction &each : transactions) {
		found.push_back({each.begin, each.thread, Boundary::Type::begin, ++number});
		found.push_back({each.end, each.thread, Boundary::Type::end, number});
	}
	std::stable_sort(found.begin(), found.end(),
			 [](const Boundary &a, const Boundary &b) { return a.at < b.at; });
	return found;
}

} // namespace

/* util_emit_log() in PMDK's src/core/util.c marks with the library's name and the function's. */
bool is_library_marker(std::string_view text)
{
	const size_t dot = std::min(text.find('.'), text.size());
	const std::string_view name = text.substr(0, dot), suffix = text.substr(dot);

	if (suffix != ".BEGIN" && suffix != ".END")
		return false;
	for (const std::string library : {"pmem", "pmem2", "pmemobj"})
		if (name == "lib" + library || name.rfind(library + "_", 0) == 0)
			return true;
	return false;
}

Boundaries::Boundaries(const Trace &run, const std::vector<Transaction> &transactions) : trace(run)
{
	all = markers_as(Boundary::Type::marker, trace,
			 [](std::string_view text) { return !is_library_marker(text); });
	if (!all.empty()) {
		basis = Basis::markers;
		return;
	}
	all = ends_of(transactions);
	/* This is all that a pmemcheck log shows of a transaction. */
	if (all.empty())
		all = markers_as(Boundary::Type::end, trace, [](std::string_view text) {
			return text == "pmemobj_tx_commit.END" || text == "pmemobj_tx_abort.END";
		});
	basis = all.empty() ? Basis::ends : Basis::transactions;
}

size_t Boundaries::passed(size_t events) const
{
	const auto is_passed = [events](const Boundary &each) { return each.at <= events; };

	return std::partition_point(all.begin(), all.end(), is_passed) - all.begin();
}

size_t Boundaries::start_of(size_t index) const
{
	if (!index)
		return 0;
	return index > all.size() ? trace.events.size() : all[index - 1].at;
}

std::string Boundaries::name_of_start(size_t index) const
{
	if (!index || index > all.size())
		return index ? "the end of the run" : "the start of the run";

	const Boundary &boundary = all[index - 1];
	const std::string number = std::to_string(boundary.number);
	if (boundary.type == Boundary::Type::begin || boundary.type == Boundary::Type::end)
		return (boundary.type == Boundary::Type::begin ? "the start" : "the end") +
		       (" of transaction " + number);

	std::string text = trace.one_line(trace.events[boundary.at - 1]);
	if (text.size() > marker_bytes_shown)
		text = text.substr(0, marker_bytes_shown) + "...";
	if (boundary.type == Boundary::Type::sync)
		return "sync " + number + " (" + text + ")";
	return "marker " + number + " (\"" + text + "\")";
}

} // namespace crashgen::dump
