// SPDX-License-Identifier: MIT
#include "host_fsck.h"

#include "watched_run.h"

#include <cstring>
#include <sstream>

namespace crashgen::guest {
namespace {

constexpr std::chrono::seconds fsck_limit{60};
constexpr size_t most_clean_runs = 32;
constexpr uint64_t most_kept_bytes = 4 << 20; /* of each */

bool mentions(std::string_view text, std::string_view part)
{
	return text.find(part) != std::string_view::npos;
}

/*
 * e2fsck -n ends each problem with a question and its answer. It exits with 0 after those that its
 * problem.c marks PR_NO_OK, and some of them are damage, such as an empty file that has no name.
 * Others are not: the superblock's totals are only a hint, which each mount counts anew.
 */
std::optional<std::string> first_question(const std::string &printed)
{
	constexpr std::string_view answer = "? no";
	constexpr std::string_view harmless[] = {"Free blocks count wrong (",
						 "Free inodes count wrong (", "Optimize? no",
						 "could be more shallow", "is in the future"};
	std::istringstream lines(printed);
	std::string problem;

	for (std::string line; std::getline(lines, line);) {
		if (!line.compare(0, 5, "Pass ") || !line.compare(0, 7, "e2fsck ")) {
			problem.clear();
			continue;
		}
		problem += line + "\n";
		if (line.size() < answer.size() ||
		    line.substr(line.size() - answer.size()) != answer)
			continue;
		if (std::none_of(std::begin(harmless), std::end(harmless),
				 [&](auto wording) { return mentions(problem, wording); }))
			return last_words(problem.substr(0, 300));
		problem.clear();
	}
	return std::nullopt;
}

/* xfs_repair tells of each phase, and of each group in it, before and after what it finds. */
std::string without_progress(const std::string &printed)
{
	std::istringstream lines(printed);
	std::string rest;

	for (std::string line; std::getline(lines, line) && rest.size() < 200;)
		if (line.compare(0, 6, "Phase ") && line.compare(0, 10, "        - ") &&
		    !mentions(line, "host filesystem") && !mentions(line, "No modify flag set"))
			rest += line.substr(0, 200) + "\n";
	return rest;
}

} // namespace

std::optional<std::string> fsck_problem(const Finished &finished)
{
	const std::string printed = finished.output + finished.errors;

	if (auto problem = first_question(printed))
		return problem;
	if (!finished.status && !finished.timed_out)
		return std::nullopt;
	return "fsck " +
	       Finished{finished.status, finished.timed_out, without_progress(printed), ""}
		       .describe();
}

bool HostFsck::is_known_clean(Link &link)
{
	const auto agrees = [&](const Read &read) {
		return !std::memcmp(link.device() + read.offset, read.bytes.data(),
				    read.bytes.size());
	};
	const auto same = std::find_if(clean_.begin(), clean_.end(), [&](const Reads &reads) {
		return std::all_of(reads.begin(), reads.end(), agrees);
	});

	if (same == clean_.end())
		return false;
	for (const Read &read : *same)
		link.note_load(read.offset, read.bytes.size());
	clean_.splice(clean_.begin(), clean_, same);
	return true;
}

std::optional<std::string> HostFsck::check(Link &link, bool tells)
{
	if (is_known_clean(link))
		return std::nullopt;

	const std::string_view device(reinterpret_cast<const char *>(link.device()),
				      link.device_size());
	const WatchedRun run = run_watched(command_, placeholder, device, fsck_limit);
	const auto problem = fsck_problem(run.finished);
	uint64_t total = 0;

	for (const fs::Range &read : run.reads) {
		link.note_load(read.begin, read.end - read.begin);
		total += read.end - read.begin;
	}
	if (problem && tells)
		link.note_output(run.finished.output);
	if (!problem && total && total <= most_kept_bytes) {
		Reads &reads = clean_.emplace_front();

		for (const fs::Range &read : run.reads)
			reads.push_back({read.begin, std::string(device.substr(
							     read.begin, read.end - read.begin))});
		clean_.resize(std::min(clean_.size(), most_clean_runs));
	}
	return problem;
}

} // namespace crashgen::guest
