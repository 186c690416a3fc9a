// SPDX-License-Identifier: MIT
/*
 * A Linux directory, and the steps that it has seen. It also keeps what Linux cannot show: which
 * bytes a crash may leave as they were, as their write is running or they have not been synced.
 */
#pragma once

#include "contract.h"
#include "history.h"
#include "linux_fs.h"

namespace crashgen::fs {

using Order = std::vector<const MadeStep *>;

class Replica {
public:
	Replica(const Scratch &scratch, const Workload &workload, Guarantee guarantee);

	StepResult apply(const MadeStep &made);
	const Tree &tree();
	/* The ways in which a crash at this moment may tear that tree. */
	std::vector<Tear> tears();
	/* What later steps can tell of the descriptors, or nothing if that cannot be told. */
	std::optional<std::string> descriptors();
	const Order &order() const { return order_; }
	/* To look at, until the next mkfs. */
	FileSystem &files() { return linux_->fs; }
	Stepper &stepper() { return linux_->stepper; }

private:
	struct Overwrite {
		Entry before;
		Content after;
		Range range;
	};

	struct Unsynced {
		uint64_t inode;
		Range range;
		Content before;
	};

	/* All that mkfs starts again. */
	struct Linux {
		Linux(const Scratch &scratch, const Workload &workload)
			: fs(scratch, workload.user), stepper(fs, workload.times)
		{
		}

		LinuxFs fs;
		Stepper stepper;
		std::vector<Unsynced> unsynced;
		std::set<uint64_t>
			stored; /* through a mapping, after which any call may date them */
	};

	std::optional<Overwrite> overwrite_by(const MadeStep &made);
	void note_store(const Step &step);
	uint64_t inode_of(const Step &step);
	void note_synced(const Step &step, uint64_t inode);
	void resume(const MadeStep &made);
	void adopt(const Entry &mine, const Entry &found);

	const Scratch &scratch_;
	const Workload &workload_;
	Guarantee guarantee_;
	std::unique_ptr<Linux> linux_;
	Order order_;
	std::optional<Tree> tree_;
	std::array<std::optional<Overwrite>, thread_count> overwrites_;
};

} // namespace crashgen::fs
