// SPDX-License-Identifier: MIT
#include "copy_judge.h"

#include <algorithm>

#include "support/errors.h"

namespace crashgen::program {
namespace {

constexpr size_t most_known_bytes = 64 << 20;

} // namespace

CopyJudge::CopyJudge(const Trace &trace, const Diary &diary, Dump dump)
	: diary_(diary), dump_(std::move(dump)), boundaries_(trace, dump::Basis::ends, {})
{
	take_run();
}

void CopyJudge::take_run()
{
	using Type = dump::Boundary::Type;

	const Trace &trace = boundaries_.trace;
	const bool by_syncs = !diary_.has_markers();
	size_t markers = 0;

	boundaries_.all.clear();
	boundaries_.basis = dump::Basis::ends;
	halts_.clear();
	makers_.clear();
	known_.clear();
	bytes_ = 0;

	for (size_t i = 0; i < trace.events.size(); i++) {
		if (trace.events[i].kind != Kind::marker)
			continue;

		const Halt &halt = diary_.halts.at(markers++);
		if (halt.is_sync != by_syncs)
			continue;
		if (!halt.copy)
			throw BadInput(
				"this run was judged by --check, so it kept nothing for a dump "
				"to be compared with");
		halts_.push_back(&halt);
		makers_.push_back(halt.threads.at(0));
		boundaries_.all.push_back(
			{i + 1, 0, by_syncs ? Type::sync : Type::marker, halts_.size()});
		boundaries_.basis = by_syncs ? dump::Basis::syncs : dump::Basis::markers;
	}
	std::sort(makers_.begin(), makers_.end());
	basis_ = boundaries_.basis;
}

std::shared_ptr<const dump::Reference> CopyJudge::reference_at_start_of(size_t stretch)
{
	size_t copy = stretch ? diary_.last_copy : 0;

	if (stretch && stretch <= halts_.size())
		copy = halts_[stretch - 1]->copy.value_or(0);
	if (const auto found = known_.find(copy); found != known_.end())
		return found->second;

	const auto reference =
		std::make_shared<const dump::Reference>(dump_(diary_.copies.at(copy)));
	note_reference(*reference, boundaries_.name_of_start(stretch));
	bytes_ += reference->text.size();
	for (; bytes_ > most_known_bytes; known_.erase(known_.begin()))
		bytes_ -= known_.begin()->second->text.size();
	return known_[copy] = reference;
}

/* A copy at one thread's boundary may hold what another has half done, or not yet promised. */
bool CopyJudge::is_crowded(size_t stretch) const
{
	const auto makes_boundaries = [this](uint32_t thread) {
		return std::binary_search(makers_.begin(), makers_.end(), thread);
	};

	for (size_t i = stretch - (stretch > 0); i <= stretch && i < halts_.size(); i++)
		if (const std::vector<uint32_t> &threads = halts_[i]->threads;
		    std::any_of(threads.begin() + 1, threads.end(), makes_boundaries))
			return true;
	return false;
}

std::optional<Violation> CopyJudge::judge(const std::string &observation, const Moment &moment)
{
	using dump::Ruling;

	const size_t stretch = boundaries_.passed(moment.events);
	const auto at = [this](size_t index) {
		return Allowed{boundaries_.name_of_start(index), reference_at_start_of(index)};
	};
	const Allowed before = at(stretch);
	const Allowed nearest = before.reference->is(observation) ? before : at(stretch + 1);
	Ruling ruling = Ruling::allowed;

	if (!nearest.reference->is(observation))
		ruling = is_crowded(stretch) ? Ruling::undecided : Ruling::failed;
	if (searching_)
		outcomes_.add_output(observation, ruling,
				     ruling == Ruling::allowed ? nearest.name : "",
				     before.reference->text);
	if (ruling == Ruling::failed)
		return violation(observation, stretch, before, nearest);
	return std::nullopt;
}

} // namespace crashgen::program
