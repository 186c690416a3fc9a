// SPDX-License-Identifier: MIT
#include "check/command/copy.h"

#include <fcntl.h>
#include <sys/xattr.h>

#include <cstring>
#include <filesystem>

#include "check/command/inotify.h"

namespace crashgen::command {
namespace {

namespace fs = std::filesystem;
using EntryType = ImageEntry::Type;

constexpr uint32_t signs_of_writing = IN_MODIFY | IN_CLOSE_WRITE | IN_Q_OVERFLOW;

/* A checker may have left folders that their owner cannot enter. */
void remove_whole(const fs::path &path, std::error_code &error)
{
	if (fs::is_directory(fs::symlink_status(path, error))) {
		fs::permissions(path, fs::perms::owner_all, error);
		for (const fs::directory_entry &inner : fs::directory_iterator(path, error))
			remove_whole(inner.path(), error);
	}
	fs::remove(path, error);
}

void remove_whole(const fs::path &path)
{
	std::error_code error;

	remove_whole(path, error);
	if (error)
		throw std::system_error(error,
					"cannot remove what the checker left at " + path.string());
}

} // namespace

std::optional<PrivateCopy::Identity> PrivateCopy::Identity::of(const std::string &path)
{
	Identity identity;

	if (lstat(path.c_str(), &identity.status))
		return std::nullopt;
	identity.attributes = llistxattr(path.c_str(), nullptr, 0);
	return identity;
}

/* A new link can get the inode number of an old one, but not its time. */
bool PrivateCopy::Identity::holds(const std::string &path) const
{
	const std::optional<Identity> now = of(path);

	return now && now->status.st_dev == status.st_dev && now->status.st_ino == status.st_ino &&
	       now->status.st_mode == status.st_mode && now->status.st_uid == status.st_uid &&
	       now->status.st_gid == status.st_gid && now->attributes == attributes &&
	       (S_ISDIR(status.st_mode) || now->status.st_nlink == status.st_nlink) &&
	       (!S_ISLNK(status.st_mode) || now->status.st_mtim.tv_sec == status.st_mtim.tv_sec);
}

PrivateCopy::PrivateCopy(Pool &pool, const std::string &scratch, const std::string &name)
	: pool_(pool), entries_(pool.layout().entries), folder_(new_folder(scratch, "")),
	  made_(entries_.size()), events_(inotify_init1(IN_NONBLOCK | IN_CLOEXEC))
{
	folder_identity_ = Identity::of(folder_).value_or(Identity());
	path_ = folder_ + "/" + name;
	for (size_t i = 0; i < entries_.size(); i++)
		if (entries_[i].exists || entries_[i].changes)
			by_path_[path_of(i)] = i;
}

/* What cannot be removed is left to the harness. */
PrivateCopy::~PrivateCopy()
{
	std::error_code ignored;

	remove_whole(folder_, ignored);
}

std::string PrivateCopy::path_of(size_t entry) const
{
	return path_ + entries_[entry].name;
}

void PrivateCopy::become(const std::vector<ChangedLine> &changes)
{
	std::vector<uint64_t> pages;

	for (const auto &[offset, bytes] : changes) {
		pool_.expect_line(offset);
		std::memcpy(pool_.data() + offset, bytes.data(), line_size);
		pages.push_back(offset & ~(page_size - 1));
	}
	std::sort(pages.begin(), pages.end());

	take_events();
	remove_what_is_spoilt();
	take_events(); /* A writer may have closed its file just before the lease. */
	for (size_t i = 0; i < entries_.size(); i++)
		if (made_[i] && entries_[i].type == EntryType::file)
			update(i, pages);
	make_what_is_missing();

	take_events(); /* That was us. */
	for (const std::unique_ptr<Made> &made : made_)
		if (made)
			made->events = 0;
}

/* A folder is dealt with before what it holds, so no path here leads through a checker's link. */
void PrivateCopy::remove_what_is_spoilt()
{
	std::unordered_set<std::string> removed;

	if (!folder_identity_.holds(folder_)) {
		remove_whole(folder_);
		must(mkdir(folder_.c_str(), 0700), "cannot create " + folder_);
		folder_identity_ = Identity::of(folder_).value_or(Identity());
	}
	sweep(folder_);
	for (size_t i = 0; i < entries_.size(); i++) {
		const ImageEntry &entry = entries_[i];

		if (!made_[i])
			continue;
		if (!pool_.exists(entry) || !is_sound(i) ||
		    (entry.type == EntryType::hard_link && removed.count(entry.text))) {
			remove_whole(path_of(i));
			made_[i].reset();
			removed.insert(entry.name);
		} else if (entry.type == EntryType::folder) {
			sweep(path_of(i));
		}
	}
}

/* Removes what the checker added, such as a lock file. */
void PrivateCopy::sweep(const std::string &folder) const
{
	for (const fs::directory_entry &found : fs::directory_iterator(folder))
		if (const auto known = by_path_.find(found.path());
		    known == by_path_.end() || !made_[known->second])
			remove_whole(found.path());
}

/*
 * A store through a mapping raises no event, but it needs the file open for writing. A read lease
 * is granted only while nobody has it so, and each who had has raised IN_CLOSE_WRITE by then.
 */
bool PrivateCopy::is_sound(size_t entry)
{
	Made &made = *made_[entry];
	const EntryType type = entries_[entry].type;

	if (made.events & IN_DELETE_SELF || !made.identity.holds(path_of(entry)))
		return false;
	if (type == EntryType::poolset)
		return !may_be_written(entry);
	if (type != EntryType::file || (made.watch >= 0 && !made.events))
		return true;

	const Descriptor file(open(path_of(entry).c_str(), O_RDONLY | O_CLOEXEC));
	if (fcntl(file.get(), F_SETLEASE, F_RDLCK)) {
		made.events |= IN_MODIFY;
		return errno != EAGAIN && file;
	}
	must(fcntl(file.get(), F_SETLEASE, F_UNLCK), "cannot end a lease on " + path_of(entry));
	return true;
}

bool PrivateCopy::may_be_written(size_t entry) const
{
	return made_[entry]->watch < 0 || made_[entry]->events & signs_of_writing;
}

void PrivateCopy::update(size_t entry, const std::vector<uint64_t> &changed)
{
	const ImageEntry &file = entries_[entry];
	const uint64_t size = pool_.size_of(file);
	const uint64_t old_size = std::exchange(made_[entry]->size, size);
	const std::vector<uint64_t> pages(
		std::lower_bound(changed.begin(), changed.end(), file.offset),
		std::lower_bound(changed.begin(), changed.end(), file.offset + size));

	if (pages.empty() && size == old_size && !may_be_written(entry))
		return;

	const std::string path = path_of(entry);
	const Descriptor out(must(open(path.c_str(), O_WRONLY | O_CLOEXEC), path));

	if (size != old_size || may_be_written(entry))
		must(ftruncate(out.get(), static_cast<off_t>(size)), "cannot write " + path);
	if (may_be_written(entry))
		return pool_.write_pages(file, out.get(), differing_pages(entry), path);
	pool_.write_pages(file, out.get(), pages, path);
	pool_.write_pages(file, out.get(), pool_.used_pages(file, old_size), path);
}

void PrivateCopy::make_what_is_missing()
{
	const std::array<timespec, 2> long_ago{};
	std::vector<size_t> added;

	for (size_t i = 0; i < entries_.size(); i++) {
		if (made_[i] || entries_[i].type == EntryType::apart || !pool_.exists(entries_[i]))
			continue;
		pool_.make(entries_[i], path_of(i), path_);
		made_[i] = std::make_unique<Made>();
		made_[i]->size = pool_.size_of(entries_[i]);
		added.push_back(i);
	}
	/* Only now does each file have all its names. */
	for (size_t i : added) {
		const std::string path = path_of(i);
		const EntryType type = entries_[i].type;

		if (type == EntryType::symlink)
			utimensat(AT_FDCWD, path.c_str(), long_ago.data(), AT_SYMLINK_NOFOLLOW);
		made_[i]->identity = Identity::of(path).value_or(Identity());
		if (type != EntryType::file && type != EntryType::poolset)
			continue;

		const int watch =
			inotify_add_watch(events_.get(), path.c_str(),
					  IN_OPEN | IN_MODIFY | IN_CLOSE_WRITE | IN_DELETE_SELF);
		made_[i]->watch = watch;
		if (watch >= 0)
			by_watch_[watch] = i;
	}
}

/* The file must have the size that it should. Most that a checker writes are compared each time. */
std::vector<uint64_t> PrivateCopy::differing_pages(size_t entry)
{
	constexpr size_t kept_open = 256;
	const ImageEntry &file = entries_[entry];
	Made passing,
		&made = made_[entry] && entries_.size() <= kept_open ? *made_[entry] : passing;

	if (!pool_.size_of(file))
		return {};
	if (!made.file) {
		made.file = Descriptor(must(open(path_of(entry).c_str(), O_RDONLY | O_CLOEXEC),
					    "cannot read " + path_of(entry)));
		made.bytes = std::make_unique<Mapping>(file.room, PROT_READ, MAP_SHARED,
						       made.file.get());
	}
	return pool_.differing_pages(file, made.file.get(), made.bytes->data());
}

bool PrivateCopy::holds(const Trace &trace)
{
	Image image(pool_.data(), pool_.size());
	const Image::Scope scope(image);
	std::set<uint64_t> stored;

	take_events();
	pool_.expect_stores(trace);
	image.apply(trace);
	for (const Event &event : trace.events)
		if (is_store(event.kind))
			stored.insert(event.offset);
	for (size_t i = 0; i < entries_.size(); i++) {
		const ImageEntry &entry = entries_[i];
		const bool is_file = entry.holds_data();

		if (entry.ignored || !(entry.exists || entry.changes))
			continue;

		const std::optional<Identity> now = Identity::of(path_of(i));
		if (pool_.exists(entry) != now.has_value())
			return false;
		if (!now)
			continue;
		if (made_[i] ? made_[i]->events & IN_DELETE_SELF ||
				       now->status.st_ino != made_[i]->identity.status.st_ino
			     : is_file != S_ISREG(now->status.st_mode))
			return false;
		if (entry.type == EntryType::poolset && made_[i] &&
		    made_[i]->events & signs_of_writing)
			return false;
		if (is_file && !file_holds(i, now->status.st_size, stored))
			return false;
	}
	return true;
}

bool PrivateCopy::file_holds(size_t entry, uint64_t size, const std::set<uint64_t> &stored)
{
	const ImageEntry &file = entries_[entry];
	const bool was_stored =
		stored.lower_bound(file.offset) != stored.lower_bound(file.offset + size);

	if (size != pool_.size_of(file))
		return false;
	if (made_[entry] && made_[entry]->size == size && !was_stored && !may_be_written(entry))
		return true;
	return differing_pages(entry).empty();
}

void PrivateCopy::take_events()
{
	for_each_event(events_, [this](const inotify_event &event, const char *) {
		const auto watched = by_watch_.find(event.wd);

		if (event.mask & IN_Q_OVERFLOW) {
			for (const std::unique_ptr<Made> &made : made_)
				if (made)
					made->events |= event.mask;
		} else if (watched != by_watch_.end()) {
			if (const std::unique_ptr<Made> &made = made_[watched->second];
			    made && made->watch == event.wd)
				made->events |= event.mask;
			if (event.mask & IN_IGNORED)
				by_watch_.erase(watched);
		}
	});
}

} // namespace crashgen::command
