// SPDX-License-Identifier: MIT
#include "replica.h"

#include "broken.h"

namespace crashgen::fs {

Replica::Replica(const Scratch &scratch, const Workload &workload, Guarantee guarantee)
	: scratch_(scratch), workload_(workload), guarantee_(guarantee),
	  linux_(std::make_unique<Linux>(scratch, workload))
{
}

const Tree &Replica::tree()
{
	try {
		if (tree_)
			return *tree_;

		Tree &tree = tree_.emplace(read_tree(linux_->fs, workload_.times));

		for (Entry &entry : tree.entries) {
			if (linux_->stored.count(entry.inode))
				entry.attributes.mtime = entry.attributes.ctime = any_time;
			if (workload_.runs_on_a_peer)
				entry.kept = 0; /* Only ctFS's st_blocks is known to show them. */
		}
		return tree;
	} catch (const Broken &broken) {
		if (broken.violation.found.find("ENAMETOOLONG") != std::string::npos)
			throw BadInput("the workload makes a path of more than 4095 bytes, which "
				       "cannot be checked");
		throw std::runtime_error("cannot read the oracle's tree: " +
					 broken.violation.found);
	}
}

std::optional<Replica::Overwrite> Replica::overwrite_by(const MadeStep &made)
{
	const Step &step = made.step;
	struct stat status{};

	if (guarantee_ != Guarantee::sync || (!made.call->number && !made.is_cut) ||
	    !step.writes() || linux_->fs.fstat(linux_->stepper.fd(step.slot), &status))
		return std::nullopt;

	const uint64_t at = linux_->stepper.position(step);
	const Entry *entry = at < static_cast<uint64_t>(status.st_size)
				     ? tree().find_inode(status.st_ino)
				     : nullptr;

	if (!entry)
		return std::nullopt;
	return Overwrite{*entry, Content(), {at, at + step.length}};
}

/* Comes before the store. The file may have no name now, and get one later. */
void Replica::note_store(const Step &step)
{
	const int fd = linux_->stepper.fd(step.slot);
	const uint64_t offset = step.offset;
	struct stat status{};

	if (linux_->fs.fstat(fd, &status) || !S_ISREG(status.st_mode) ||
	    (fcntl(fd, F_GETFL) & O_ACCMODE) != O_RDWR || step.offset >= status.st_size)
		return;

	const Range range{offset, std::min<uint64_t>(offset + step.length, status.st_size)};
	const off_t position = linux_->fs.lseek(fd, 0, SEEK_CUR);

	linux_->stored.insert(status.st_ino);
	linux_->unsynced.push_back(
		{status.st_ino, range, read_content(linux_->fs, fd, "", 0, status.st_size)});
	linux_->fs.lseek(fd, position, SEEK_SET);
}

/* Of the step's open file, or 0. */
uint64_t Replica::inode_of(const Step &step)
{
	struct stat status{};

	return linux_->fs.fstat(linux_->stepper.fd(step.slot), &status) ? 0 : status.st_ino;
}

/* Follows a step that succeeded. Only one that syncs a whole file, or all, leaves no part. */
void Replica::note_synced(const Step &step, uint64_t inode)
{
	const uint64_t offset = step.offset;
	const Range synced = step.op == Op::msync
				     ? Range{offset / page_size * page_size,
					     pages_for(offset + step.length) * page_size}
				     : Range{0, UINT64_MAX};

	if (step.op == Op::sync || step.op == Op::mount || step.op == Op::unmount)
		linux_->unsynced.clear();
	if (!step.syncs_file() && step.op != Op::msync)
		return;
	for (const Unsynced &each : std::exchange(linux_->unsynced, {})) {
		const auto keep = [&](uint64_t begin, uint64_t end) {
			if (begin < end)
				linux_->unsynced.push_back({each.inode, {begin, end}, each.before});
		};

		if (each.inode != inode) {
			linux_->unsynced.push_back(each);
			continue;
		}
		keep(each.range.begin, std::min(each.range.end, synced.begin));
		keep(std::max(each.range.begin, synced.end), each.range.end);
	}
}

/* Makes a file as a write that was cut short has left it on the target. */
void Replica::adopt(const Entry &mine, const Entry &found)
{
	FileSystem &fs = linux_->fs;
	const int64_t mtime = found.attributes.mtime;
	const timespec times[2] = {{0, UTIME_OMIT},
				   mtime < 0 || is_stamp(mtime)
					   ? timespec{0, UTIME_NOW}
					   : timespec{mtime / nanoseconds, mtime % nanoseconds}};
	Content rest = found.content;
	std::vector<const Entry *> shut;

	fs.set_size_limit(no_limit);
	for (const Entry &above : tree().entries)
		if (S_ISDIR(above.attributes.mode) && !(above.attributes.mode & S_IXUSR))
			usable(fs.chmod(shut.emplace_back(&above)->path, S_IRWXU), "chmod",
			       above.path);
	usable(fs.chmod(mine.path, S_IRUSR | S_IWUSR), "chmod", mine.path);

	const int fd = usable(fs.open(mine.path, O_RDWR, 0), "open", mine.path);

	if (found.attributes.size != mine.attributes.size)
		usable(fs.ftruncate(fd, static_cast<off_t>(found.attributes.size)), "truncate",
		       mine.path);
	while (const auto range = rest.first_foreign(mine.content, mine.content)) {
		const std::vector<uint8_t> bytes = rest.bytes(*range);

		usable(fs.pwrite(fd, bytes.data(), bytes.size(), static_cast<off_t>(range->begin)),
		       "write", mine.path);
		rest = rest.from(range->end);
	}
	fs.close(fd);
	usable(fs.utimens(mine.path, times), "utimens", mine.path);
	usable(fs.chmod(mine.path, found.attributes.mode & 07777), "chmod", mine.path);
	for (auto above = shut.rbegin(); above != shut.rend(); ++above)
		usable(fs.chmod((*above)->path, (*above)->attributes.mode & 07777), "chmod",
		       (*above)->path);
}

/* The oracle has seen to it that the tree which was found is this one, but for its tears. */
void Replica::resume(const MadeStep &made)
{
	const std::optional<Overwrite> &torn = overwrites_[0];

	for (const Entry &mine : tree().entries)
		if (const Entry *found = made.found->find(mine.path);
		    found && mine.is_file() && mine.first_name.empty() && !mine.admits(*found))
			adopt(mine, *found);
	if (made.call->cut == Cut::crash)
		linux_->unsynced.clear();
	/* The locks went with the last process, so no later one can tell what it was writing. */
	if (made.call->cut == Cut::die_last && torn && order_.back()->is_cut)
		linux_->unsynced.push_back({torn->before.inode, torn->range, torn->before.content});
}

StepResult Replica::apply(const MadeStep &made)
{
	std::optional<Overwrite> &overwrite = overwrites_[made.call->thread];
	const Step &step = made.step;

	if (step.op == Op::resume)
		resume(made);
	order_.push_back(&made);
	overwrite.reset();
	if (made.is_skipped()) {
		linux_->stepper.skip(step);
		return made.result;
	}
	if (step.op == Op::mkfs) {
		linux_.reset();
		linux_ = std::make_unique<Linux>(scratch_, workload_);
	}
	if (step.op == Op::store)
		note_store(step);
	overwrite = overwrite_by(made);
	/* A peer may do either. */
	linux_->fs.limits_inserts = !workload_.runs_on_a_peer || made.result.value == -EFBIG;

	/* The step may close its file. */
	const uint64_t inode = linux_->unsynced.empty() ? 0 : inode_of(step);
	StepResult result = linux_->stepper.run(step);

	tree_.reset();
	if (result.value >= 0)
		note_synced(step, inode);
	if (overwrite)
		overwrite->after = tree().find_inode(overwrite->before.inode)->content;
	if (!linux_->stored.empty())
		result.attributes.mtime = any_time;
	return made.is_cut ? made.result : result;
}

std::vector<Tear> Replica::tears()
{
	std::vector<Tear> tears;

	for (unsigned int thread = 0; thread < thread_count; thread++) {
		const std::optional<Overwrite> &overwrite = overwrites_[thread];
		const Entry *now = overwrite ? tree().find_inode(overwrite->before.inode) : nullptr;

		/* A write that another has followed is complete. */
		if (overwrite && now && now->content == overwrite->after)
			tears.push_back({thread, now->path, overwrite->before.attributes,
					 overwrite->before.content});
	}
	for (const Unsynced &each : linux_->unsynced)
		if (const Entry *now = tree().find_inode(each.inode))
			tears.push_back({0, now->path, now->attributes, each.before, each.range});
	return tears;
}

std::optional<std::string> Replica::descriptors()
{
	Writer out;

	for (int slot = 0; slot < slot_count; slot++) {
		const int fd = linux_->stepper.fd(slot);
		struct stat status{};

		if (fd < 0 || linux_->fs.fstat(fd, &status))
			continue;
		out.number(slot);
		out.number(linux_->fs.lseek(fd, 0, SEEK_CUR));
		if (const Entry *entry = tree().find_inode(status.st_ino))
			out.text(entry->path);
		else
			return std::nullopt;
	}
	return out.take();
}

} // namespace crashgen::fs
