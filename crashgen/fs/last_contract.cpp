// SPDX-License-Identifier: MIT
#include "last_contract.h"

#include "oracle.h"

#include <algorithm>

namespace crashgen::fs {
namespace {

constexpr size_t longest_question = 256 << 10;

/* With threads or a cut, the answers alone do not tell what the oracle has to do. */
std::string question_of(const History &history, const Workload &workload)
{
	const auto is_plain = [](const Call &call) {
		return !call.section && call.cut == Cut::none;
	};
	Writer out;
	/* They tell the oracle which files are the same in two trees. */
	const auto add_inodes = [&](const std::optional<Tree> &tree) {
		for (size_t i = 0; tree && i < tree->entries.size(); i++)
			out.number(tree->entries[i].inode);
	};

	if (!std::all_of(workload.calls.begin(), workload.calls.end(), is_plain))
		return "";
	out.text(workload.text);
	history.write(out);
	add_inodes(history.first_tree);
	for (const Stage &stage : history.stages)
		add_inodes(stage.tree);
	return out.bytes().size() > longest_question ? "" : out.take();
}

} // namespace

std::optional<Violation> LastContract::consult(const History &history, const Workload &workload,
					       Guarantee guarantee, Contract &contract,
					       const std::function<void()> &on_step)
{
	std::string question = question_of(history, workload);

	if (guarantee == Guarantee::strict && !question.empty() && question == question_) {
		contract.take_as_strict(contract_);
		return std::nullopt;
	}

	auto violation = consult_linux(history, workload, guarantee, contract, on_step);

	if (guarantee == Guarantee::sync && !question.empty() && !violation) {
		contract_.take_as_strict(contract);
		question_ = std::move(question);
	}
	return violation;
}

} // namespace crashgen::fs
