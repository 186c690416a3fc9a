// SPDX-License-Identifier: MIT
#include "ledger.h"

#include "broken.h"
#include "replica.h"

#include <algorithm>

namespace crashgen::fs {
namespace {

Ledger::Change change_by(const Step &step)
{
	using Change = Ledger::Change;

	if (step.has_data())
		return step.writes() ? Change::write : Change::store;
	if (step.shifts())
		return step.has_mode(FALLOC_FL_INSERT_RANGE) ? Change::insert : Change::collapse;
	if (step.has_mode(FALLOC_FL_PUNCH_HOLE | FALLOC_FL_ZERO_RANGE))
		return Change::zero;
	return step.op == Op::fallocate ? Change::allocate : Change::none;
}

/* Looks at Linux's directory after each step, and enters what has changed. */
class Bookkeeper {
public:
	Bookkeeper(Ledger &ledger, Replica &replica, const ExplicitTimes &times)
		: ledger_(ledger), replica_(replica), fs_(replica.files()), times_(times)
	{
	}

	void look();
	void make(const MadeStep &made);

private:
	using FileId = Ledger::FileId;
	using Place = Ledger::Place;

	struct Holder {
		FileId file;
		std::string path;
	};

	Ledger::Time now() const { return ledger_.calls.size() - 1; }
	FileId enter(const Entry &entry, std::map<uint64_t, FileId> &seen);
	Entry unnamed(int fd, const struct stat &status);
	void enter_names(const std::map<Place, Holder> &names);
	Ledger::StopId move(uint32_t link, std::optional<Place> place, const std::string &path);
	void enter_effect(const Step &step, FileId id, Range range, bool is_synchronous);

	Ledger &ledger_;
	Replica &replica_;
	FileSystem &fs_;
	const ExplicitTimes &times_;
	std::map<uint64_t, FileId> files_; /* by Linux's number, which a later file may get again */
	std::map<Place, uint32_t> links_;
};

Ledger::FileId Bookkeeper::enter(const Entry &entry, std::map<uint64_t, FileId> &seen)
{
	const auto known = files_.find(entry.inode);
	const FileId id = known == files_.end() ? ledger_.files.size() : known->second;

	if (const auto [earlier, is_new] = seen.emplace(entry.inode, id); !is_new)
		return earlier->second;
	if (known == files_.end())
		ledger_.files.push_back({entry.target, {}, {}});

	std::vector<Ledger::Version> &versions = ledger_.files[id].versions;

	if (versions.empty() || versions.back().content != entry.content ||
	    !versions.back().attributes.admit(entry.attributes) ||
	    !entry.attributes.admit(versions.back().attributes))
		versions.push_back({now(), entry.attributes, entry.content});
	return id;
}

/* A file with no name may get one later, or get its last one back in a crash. */
Entry Bookkeeper::unnamed(int fd, const struct stat &status)
{
	const mode_t mode = status.st_mode & 07777;
	const bool is_shut = fs_.heeds_modes() && !(mode & S_IRUSR);
	const At file{fd, nullptr};
	Entry entry;

	entry.inode = status.st_ino;
	entry.attributes = Attributes::of(status, times_);
	if (!entry.is_file())
		return entry;
	if (is_shut)
		usable(fs_.fchmodat(file, mode | S_IRUSR, 0), "chmod", "");

	const int reader = usable(fs_.openat(file, O_RDONLY, 0), "open", "");

	entry.content = read_content(fs_, reader, "", 0, status.st_size);
	fs_.close(reader);
	if (is_shut)
		usable(fs_.fchmodat(file, mode, 0), "chmod", "");
	return entry;
}

void Bookkeeper::look()
{
	std::map<uint64_t, FileId> seen;
	std::map<std::string, FileId> directories;
	std::map<Place, Holder> names;

	for (const Entry &entry : replica_.tree().entries) {
		const FileId id = enter(entry, seen);
		const size_t slash = entry.path.rfind('/');

		if (id)
			names[{directories.at(entry.path.substr(0, slash)),
			       entry.path.substr(slash + 1)}] = {id, entry.path};
		if (S_ISDIR(entry.attributes.mode))
			directories[id ? entry.path : ""] = id;
	}
	for (int slot = 0; slot < slot_count; slot++) {
		const int fd = replica_.stepper().fd(slot);
		struct stat status{};

		if (fd >= 0 && !fs_.fstat(fd, &status) && !seen.count(status.st_ino))
			enter(unnamed(fd, status), seen);
	}
	files_ = std::move(seen);
	enter_names(names);
}

Ledger::StopId Bookkeeper::move(uint32_t link, std::optional<Place> place, const std::string &path)
{
	std::vector<Ledger::Stop> &stops = ledger_.links[link].stops;
	const Ledger::StopId id{link, static_cast<uint32_t>(stops.size())};

	if (place) {
		ledger_.visitors[*place].push_back(id);
		links_[*place] = link;
	}
	stops.push_back({now(), std::move(place), path});
	return id;
}

/* One step makes one change to the names. So a file that left a place and came to one has moved. */
void Bookkeeper::enter_names(const std::map<Place, Holder> &names)
{
	const auto stop = [&](Ledger::StopId id) -> Ledger::Stop & {
		return ledger_.links[id.link].stops[id.stop];
	};
	std::map<FileId, uint32_t> left;
	std::vector<Ledger::StopId> moves;

	for (auto each = links_.begin(); each != links_.end();) {
		const auto name = names.find(each->first);
		const FileId file = ledger_.links[each->second].file;

		if (name != names.end() && name->second.file == file) {
			++each;
			continue;
		}
		left[file] = each->second;
		each = links_.erase(each);
	}
	for (const auto &[place, holder] : names) {
		if (links_.count(place))
			continue;
		if (auto link = left.extract(holder.file)) {
			moves.push_back(move(link.mapped(), place, holder.path));
			continue;
		}
		ledger_.links.push_back({holder.file, {}});
		if (now())
			ledger_.links.back().stops.push_back({0, std::nullopt});
		move(ledger_.links.size() - 1, place, holder.path);
	}
	invariant(moves.size() + left.size() <= 2);
	if (moves.size() == 2) {
		stop(moves[0]).needs = moves[1];
		stop(moves[1]).needs = moves[0];
	}
	for (const auto &[file, link] : left) {
		const Ledger::StopId removal = move(link, std::nullopt, "");

		if (!moves.empty()) {
			stop(removal).needs = moves[0];
			stop(moves[0]).replaces = removal;
		}
	}
}

void Bookkeeper::enter_effect(const Step &step, FileId id, Range range, bool is_synchronous)
{
	Ledger::File &file = ledger_.files[id];

	if (const Ledger::Change change = change_by(step); change != Ledger::Change::none) {
		if (file.versions.back().time != now())
			file.versions.push_back(file.versions.back());
		file.versions.back().time = now();
		file.versions.back().change = change;
		file.versions.back().range = range;
	}
	if (step.syncs_file())
		file.covers.push_back({now(), {0, UINT64_MAX}});
	else if (step.op == Op::msync)
		file.covers.push_back(
			{now(),
			 {range.begin / page_size * page_size, pages_for(range.end) * page_size}});
	else if (step.writes() && is_synchronous)
		file.covers.push_back({now(), range});
}

void Bookkeeper::make(const MadeStep &made)
{
	const Step &step = made.step;
	Stepper &stepper = replica_.stepper();
	const int fd = stepper.fd(step.slot);
	/* While this is open, a file that the step frees cannot pass its number to one it makes. */
	const Descriptor pin(fd < 0 ? -1 : fcntl(fd, F_DUPFD_CLOEXEC, 0));
	const uint64_t begin = step.has_data() ? stepper.position(step) : step.offset;
	const bool is_synchronous = (fd >= 0 && (fs_.getfl(fd) & O_DSYNC)) ||
				    (!step.pieces.empty() && (step.flags & (RWF_SYNC | RWF_DSYNC)));
	struct stat status{};
	const auto file = fs_.fstat(fd, &status) ? files_.end() : files_.find(status.st_ino);
	const bool has_file = file != files_.end();
	const FileId id = has_file ? file->second : 0;
	const int64_t result = replica_.apply(made).value;

	ledger_.calls.push_back("`" + made.call->text + "`");
	look();
	if (result < 0)
		return;
	if (step.op == Op::sync || step.op == Op::mount || step.op == Op::unmount)
		ledger_.syncs.push_back(now());
	else if (has_file)
		enter_effect(step, id, {begin, begin + (step.has_data() ? result : step.length)},
			     is_synchronous);
}

} // namespace

Ledger::Time Ledger::last_sync(Window window) const
{
	return *std::prev(std::upper_bound(syncs.begin(), syncs.end(), window.returned));
}

Ledger Ledger::keep(const History &history, const Workload &workload, Replica &replica,
		    const std::function<void()> &on_step)
{
	Ledger ledger;

	for (const Call &call : workload.calls)
		if (call.thread || call.cut != Cut::none || call.op == "mkfs")
			throw BadInput("threads, die, crash and mkfs can be judged only under the "
				       "guarantees sync and strict");
	ledger.writers = workload.writers;
	for (const MadeStep &made : history.setup) {
		on_step();
		replica.apply(made);
	}

	Bookkeeper bookkeeper(ledger, replica, workload.times);

	try {
		bookkeeper.look();
		for (const Stage &stage : history.stages) {
			for (const MadeStep &made : stage.lanes[0]) {
				on_step();
				bookkeeper.make(made);
			}
		}
	} catch (const Broken &broken) {
		throw std::runtime_error("cannot read the oracle's file with no name: " +
					 broken.violation.found);
	}
	return ledger;
}

} // namespace crashgen::fs
