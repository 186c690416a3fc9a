// SPDX-License-Identifier: MIT
#include "check/dump/comparer.h"

#include "check/dump/difference.h"
#include "engine/trace/digest.h"

namespace crashgen::dump {
namespace {

constexpr size_t max_difference = 32 << 10;

} // namespace

void Comparer::note_fault(const Violation &fault)
{
	if (searching_)
		outcomes_.add_fault(fault);
}

void Comparer::note_reference(const Reference &reference, const std::string &name)
{
	if (!reference.fault.empty()) {
		if (broken_reference_.empty())
			broken_reference_ = "the dump fails with no crash, on the image at " +
					    name + ": " + reference.fault;
	} else if (!outputs_vary_) {
		const uint64_t hash = hash_bytes(0, reference.text.data(), reference.text.size());

		outputs_vary_ = hash != an_output_.value_or(hash);
		all_are_empty_ &= reference.text.empty();
		an_output_ = hash;
	}
}

Violation Comparer::violation(const std::string &printed, size_t stretch, const Allowed &before,
			      const Allowed &after)
{
	Violation found{"dump",
			"the dump prints what it does at " + before.name + " or at " + after.name,
			"it printed something else"};

	found.symptom = "other output";
	if (stretch && reference_at_start_of(stretch - 1)->is(printed))
		found.found = "it printed what it does at " +
			      boundaries().name_of_start(stretch - 1) + ", which is older";
	for (const auto &[name, allowed] : {before, after}) {
		Difference &difference = found.differences.emplace_back();

		if (allowed->fault.empty())
			difference = difference_of(allowed->text, printed, max_difference);
		difference.against = name;
		difference.fault = allowed->fault;
	}
	return found;
}

/* A dump that prints one thing of every image would have allowed every state. */
void Comparer::end_search(bool reached_the_end)
{
	searching_ = false;
	if (!reached_the_end || outcomes_.states(Ruling::failed))
		return;

	const size_t last = boundaries().all.size() + 1;
	reference_at_start_of(last);
	for (size_t stretch = 0; stretch < last && !outputs_vary_ && broken_reference_.empty();)
		reference_at_start_of(stretch++);
	is_blind_ = !outputs_vary_ && broken_reference_.empty();
}

std::string Comparer::summary() const
{
	static const char *const bases[] = {"markers", "transactions", "syncs", "ends"};
	const char *blindness = all_are_empty_ ? "nothing" : "the same";

	return json::Object()
		.text("basis", bases[static_cast<size_t>(basis_)])
		.number("distinct", outcomes_.distinct())
		.number("distinct_allowed", outcomes_.distinct_allowed())
		.raw("outcomes", outcomes_.listed())
		.number("allowed", outcomes_.states(Ruling::allowed))
		.number("failed", outcomes_.states(Ruling::failed))
		.number("undecided", outcomes_.states(Ruling::undecided))
		.number("pieced", pieced_)
		.text("always_prints", is_blind_ && !outputs_vary_ ? blindness : "")
		.text("broken_reference", broken_reference_)
		.str();
}

} // namespace crashgen::dump
