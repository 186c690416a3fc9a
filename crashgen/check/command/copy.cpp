// SPDX-License-Identifier: MIT
#include "check/command/copy.h"

#include <fcntl.h>
#include <sys/inotify.h>
#include <sys/xattr.h>

#include <cstring>
#include <filesystem>

#include "engine/model/line.h"

namespace crashgen::command {

std::optional<PrivateCopy::Identity> PrivateCopy::Identity::of(const std::string &path)
{
	Identity identity;

	if (lstat(path.c_str(), &identity.status))
		return std::nullopt;
	identity.attributes = llistxattr(path.c_str(), nullptr, 0);
	return identity;
}

bool PrivateCopy::Identity::holds(const std::string &path) const
{
	const std::optional<Identity> now = of(path);

	return now && now->status.st_dev == status.st_dev && now->status.st_ino == status.st_ino &&
	       now->status.st_mode == status.st_mode && now->status.st_uid == status.st_uid &&
	       now->status.st_gid == status.st_gid && now->attributes == attributes &&
	       (S_ISDIR(status.st_mode) || now->status.st_nlink == 1);
}

PrivateCopy::PrivateCopy(Pool &pool, std::string scratch, std::string name)
	: pool_(pool), scratch_(std::move(scratch)), name_(std::move(name))
{
}

void PrivateCopy::become(const uint8_t *lines)
{
	bool reusable = bytes_ && folder_identity_.holds(folder_) && identity_.holds(path_) &&
			sweep_folder() && undo();
	std::vector<uint64_t> pages;

	for (uint64_t line : pool_.stored_lines()) {
		if (std::memcmp(pool_.data() + line, lines, line_size) != 0) {
			std::memcpy(pool_.data() + line, lines, line_size);
			pages.push_back(line & ~(page_size - 1));
		}
		lines += line_size;
	}
	if (!reusable) {
		discard();
		create();
	} else if (!pages.empty()) {
		Descriptor out(must(open(path_.c_str(), O_WRONLY | O_CLOEXEC), path_));

		pool_.write_pages(out.get(), pages, path_);
	}
	saw_writer(); /* That was us. */
}

void PrivateCopy::create()
{
	std::string folder = scratch_ + "/XXXXXX";

	must(mkdtemp(folder.data()) ? 0 : -1, "cannot make a folder in " + scratch_);
	folder_ = folder;
	path_ = folder + "/" + name_;

	Descriptor out(must(open(path_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600),
			    "cannot create " + path_));
	pool_.write_all(out.get(), path_);
	file_ = Descriptor(must(open(path_.c_str(), O_RDONLY | O_CLOEXEC), path_));
	bytes_ = std::make_unique<Mapping>(pool_.size(), PROT_READ, MAP_SHARED, file_.get());
	folder_identity_ = Identity::of(folder_).value_or(Identity());
	identity_ = Identity::of(path_).value_or(Identity());
	if (events_.get() < 0)
		events_ = Descriptor(inotify_init1(IN_NONBLOCK | IN_CLOEXEC));
	if (inotify_add_watch(events_.get(), path_.c_str(), IN_MODIFY | IN_CLOSE_WRITE) < 0)
		events_ = Descriptor();
}

/* What cannot be removed is left to the harness. The next copy has another folder. */
void PrivateCopy::discard()
{
	std::error_code ignored;

	bytes_.reset();
	file_ = Descriptor();
	if (!folder_.empty())
		std::filesystem::remove_all(folder_, ignored);
}

/* Removes what the checker left beside its copy, such as a lock file. */
bool PrivateCopy::sweep_folder() const
{
	try {
		for (const auto &entry : std::filesystem::directory_iterator(folder_))
			if (entry.path().filename() != name_)
				std::filesystem::remove_all(entry.path());
	} catch (const std::filesystem::filesystem_error &) {
		return false;
	}
	return true;
}

/*
 * A store through a mapping raises no event, but it needs the file open for writing. A read lease
 * is granted only while nobody has it so, and each who had has raised IN_CLOSE_WRITE by then.
 */
bool PrivateCopy::undo()
{
	bool leased = fcntl(file_.get(), F_SETLEASE, F_RDLCK) == 0;

	if (!leased && errno == EAGAIN)
		return false;
	if (leased)
		must(fcntl(file_.get(), F_SETLEASE, F_UNLCK), "cannot end a lease on " + path_);
	if (leased && !saw_writer())
		return true;

	Descriptor out(open(path_.c_str(), O_WRONLY | O_CLOEXEC));
	if (out.get() < 0 || ftruncate(out.get(), static_cast<off_t>(pool_.size())))
		return false;
	pool_.write_pages(out.get(), pool_.differing_pages(file_.get(), bytes_->data()), path_);
	return true;
}

/* Whether the file may have been written since the last call. */
bool PrivateCopy::saw_writer() const
{
	std::array<char, 4096> events; /* NOLINT(cppcoreguidelines-pro-type-member-init) */
	bool seen = false;

	while (read(events_.get(), events.data(), events.size()) > 0)
		seen = true;
	return seen || errno != EAGAIN;
}

} // namespace crashgen::command
