// SPDX-License-Identifier: MIT
#include "stamps.h"

#include <map>

namespace crashgen::fs {
namespace {

/* An inode, with the entries that lead to it and from it: each is the other's number and a name. */
struct Inode {
	using Links = std::set<std::pair<uint64_t, std::string>>;

	const Entry *entry = nullptr; /* its first */
	Links names, children;
};

std::map<uint64_t, Inode> inodes_of(const Tree &tree)
{
	std::map<uint64_t, Inode> inodes;
	std::vector<const Entry *> above;

	for (const Entry &entry : tree.entries) {
		const size_t slash = entry.path.rfind('/');
		Inode &inode = inodes[entry.inode];

		inode.entry = inode.entry ? inode.entry : &entry;
		while (above.size() > 1 && above.back()->path.size() != slash)
			above.pop_back();
		if (!above.empty()) {
			inode.names.emplace(above.back()->inode, entry.path.substr(slash));
			inodes[above.back()->inode].children.emplace(entry.inode,
								     entry.path.substr(slash));
		}
		if (S_ISDIR(entry.attributes.mode))
			above.push_back(&entry);
	}
	return inodes;
}

bool is_modified(const Inode &old, const Inode &now)
{
	return old.children != now.children || old.entry->content != now.entry->content;
}

bool is_changed(const Inode &old, const Inode &now)
{
	Attributes but_ctime = old.entry->attributes;

	but_ctime.ctime = any_time;
	return is_modified(old, now) || old.names != now.names ||
	       !but_ctime.admit(now.entry->attributes);
}

} // namespace

std::optional<Violation> check_stamps(const std::string &call, const Tree &before,
				      const Tree &after, int64_t began, int64_t ended, Touch touch)
{
	const std::map<uint64_t, Inode> earlier = inodes_of(before);
	const auto is_fresh = [&](int64_t time) { return began <= time && time <= ended; };
	bool any_fresh = false;

	for (const auto &[number, now] : inodes_of(after)) {
		const auto known = earlier.find(number);
		const Inode *old = known == earlier.end() ? nullptr : &known->second;
		const Attributes &times = now.entry->attributes;
		const auto broken = [&, &entry = *now.entry](const char *verb, const char *found) {
			return Violation{"times", call + verb + show_path(entry.path), found};
		};

		any_fresh |= is_fresh(times.ctime);
		if (old && is_modified(*old, now) && is_stamp(times.mtime) &&
		    !is_fresh(times.mtime))
			return broken(" sets the mtime of ", "that is not the time of the call");
		if (!old || is_changed(*old, now)) {
			if (!is_fresh(times.ctime))
				return broken(" sets the ctime of ",
					      "that is not the time of the call");
		} else if (times.ctime != old->entry->attributes.ctime &&
			   (touch == Touch::none || !is_fresh(times.ctime))) {
			return broken(" leaves the ctime of ", "it is another");
		}
	}
	if (touch == Touch::surely && !any_fresh)
		return Violation{"times", call + " sets the ctime of its file",
				 "no file has the time"};
	return std::nullopt;
}

void take_stamps(Tree &expected, const Tree &actual, const Tree *earlier)
{
	for (Entry &entry : expected.entries) {
		const Entry *now = actual.find(entry.path);
		const Entry *old = earlier ? earlier->find(entry.path) : now;

		if (!now || !old || old->inode != now->inode)
			continue;
		for (const auto time : {&Attributes::mtime, &Attributes::ctime})
			if (entry.attributes.*time == clock_time &&
			    is_stamp(now->attributes.*time) &&
			    old->attributes.*time == now->attributes.*time)
				entry.attributes.*time = now->attributes.*time;
	}
}

} // namespace crashgen::fs
