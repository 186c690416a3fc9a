// SPDX-License-Identifier: MIT
/*
 * What a crash may leave of a file system that promises only what a sync has covered.
 *
 * Such a file system need not keep its changes in order, so the trees that it may leave are too
 * many to list. The ledger has their pieces instead. Linux makes the steps, and after each we note
 * every file's new version, where each name has gone, and what a sync has covered. A recovered tree
 * is legal if each piece of it is in some state that it had from its last sync on.
 *
 * ledger_names.h finds out which of these files a recovered name stands for, and ledger_files.h
 * judges one file. docs/crash-contract.md has the rules in words.
 */
#pragma once

#include "workload.h"

#include <map>

namespace crashgen::fs {

struct History;
class Replica;

struct Ledger {
	/* How many steps have been made since the set-up. */
	using Time = uint32_t;
	/* An index into @files. The root is 0. */
	using FileId = uint32_t;

	/* What a step did to a file's bytes in a range, apart from changing its size. */
	enum class Change : uint8_t {
		none,
		write,
		store, /* through a mapping */
		allocate,
		zero,
		collapse,
		insert,
	};

	struct Version {
		Time time;
		Attributes attributes;
		Content content;
		Change change = Change::none;
		Range range{};
	};

	/* A sync of one file: of a directory's names, or of these bytes and the size they need. */
	struct Cover {
		Time time;
		Range range;

		bool is_whole() const { return range.end == UINT64_MAX; }
	};

	/* Of any type. It stays the same file whatever happens to its names. */
	struct File {
		std::string target;
		std::vector<Version> versions;
		std::vector<Cover> covers;
	};

	/* A directory, and a name in it. */
	using Place = std::pair<FileId, std::string>;

	struct StopId {
		uint32_t link, stop;
	};

	/* Where a link is from @time on. It is nowhere before it is made and once it is removed. */
	struct Stop {
		Time time;
		std::optional<Place> place;
		std::string path{};
		/* The rename that removed it, or the other half of an exchange. */
		std::optional<StopId> needs{};
		/* The removal of the link that was in this place. */
		std::optional<StopId> replaces{};
	};

	/* One name of a file, as renames carry it from place to place. */
	struct Link {
		FileId file;
		std::vector<Stop> stops;
	};

	/* A crash keeps what the syncs up to @returned covered, and has nothing past @begun. */
	struct Window {
		Time returned, begun;
	};

	bool whole_writes = false; /* the guarantee `atomic` */
	Writers writers;
	std::vector<File> files;
	std::vector<Link> links;
	std::map<Place, std::vector<StopId>> visitors;
	std::vector<Time> syncs{0};                   /* of everything */
	std::vector<std::string> calls{"the set-up"}; /* of each time, as a message quotes it */

	Time last_sync(Window window) const;

	/*
	 * Has @replica, which is new, make the steps of @history. Throws BadInput if that has
	 * threads, a call that is cut short, or mkfs.
	 */
	static Ledger keep(const History &history, const Workload &workload, Replica &replica,
			   const std::function<void()> &on_step);
};

} // namespace crashgen::fs
