// SPDX-License-Identifier: MIT
#include "leftovers.h"

#include <fcntl.h>
#include <filesystem>
#include <sys/msg.h>
#include <sys/sem.h>
#include <sys/shm.h>
#include <sys/stat.h>

namespace crashgen::guest {
namespace {

/* No clock of a guest gives this, so a folder that still has it needs no listing. */
constexpr time_t untouched = 1;

void mark_untouched(const std::string &path)
{
	const timespec times[] = {{0, UTIME_OMIT}, {untouched, 0}};

	utimensat(AT_FDCWD, path.c_str(), times, 0);
}

} // namespace

Leftovers::Leftovers(const std::vector<std::string> &tops)
{
	struct stat status{};

	for (const std::string &top : tops)
		if (!stat(top.c_str(), &status))
			add(top, status.st_dev);
}

void Leftovers::add(const std::string &path, dev_t device)
{
	Folder folder{path, device, {}};
	struct stat status{};

	for (const auto &entry : std::filesystem::directory_iterator(path)) {
		folder.names.insert(entry.path().filename());
		if (!entry.is_symlink() && entry.is_directory() &&
		    !stat(entry.path().c_str(), &status) && status.st_dev == device)
			add(entry.path(), device);
	}
	mark_untouched(path);
	folders_.push_back(std::move(folder));
}

void Leftovers::remove() const
{
	struct stat status{};
	std::error_code ignored;

	for (const Folder &folder : folders_) {
		/* One that is on another device has a file system mounted on it. */
		if (stat(folder.path.c_str(), &status) || status.st_mtime == untouched ||
		    status.st_dev != folder.device)
			continue;
		for (const auto &entry : std::filesystem::directory_iterator(folder.path))
			if (!folder.names.count(entry.path().filename()) &&
			    !lstat(entry.path().c_str(), &status) && status.st_dev == folder.device)
				std::filesystem::remove_all(entry.path(), ignored);
		mark_untouched(folder.path);
	}
}

/* An _INFO command gives the highest place in the kernel's table, and a _STAT the id at a place. */
void remove_system_v_objects()
{
	union {
		shmid_ds segment;
		shm_info segments;
		semid_ds set;
		seminfo sets;
		msqid_ds queue;
		msginfo queues;
	} room{};

	for (int place = shmctl(0, SHM_INFO, &room.segment); place >= 0; place--)
		shmctl(shmctl(place, SHM_STAT, &room.segment), IPC_RMID, nullptr);
	for (int place = semctl(0, 0, SEM_INFO, &room.sets); place >= 0; place--)
		semctl(semctl(place, 0, SEM_STAT, &room.set), 0, IPC_RMID);
	for (int place = msgctl(0, MSG_INFO, &room.queue); place >= 0; place--)
		msgctl(msgctl(place, MSG_STAT, &room.queue), IPC_RMID, nullptr);
}

} // namespace crashgen::guest
