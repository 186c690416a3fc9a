// SPDX-License-Identifier: MIT
#include "ctfs.h"

#include "broken.h"

#include <algorithm>

namespace crashgen::subjects {

Space Ctfs::space()
{
	struct statfs status{};

	must(ctu_.statfs(fs_, &status), "statfs", "/");
	return {status.f_bavail, status.f_bfree, status.f_ffree};
}

void Ctfs::act_for(const Identity &identity)
{
	const ctu_identity who = to_ctu(identity);

	must(ctu_.set_identity(fs_, &who), "set_identity", "/");
}

std::optional<std::string> Ctfs::check(ctu_census &census)
{
	std::optional<std::string> first;
	const auto keep = [](void *context, const char *problem) {
		auto &kept = *static_cast<std::optional<std::string> *>(context);

		if (!kept)
			kept = problem;
	};
	const int result = ctu_.check(fs_, keep, &first, &census);

	if (result && !first)
		return result_name(result);
	return first;
}

int Ctfs::flink(int fd, Path new_path)
{
	const ctu_at from = {fd, "", nullptr};
	const ctu_at to = {CTU_ROOT, new_path.c_str(), nullptr};

	return ctu_.linkat(fs_, &from, &to, AT_EMPTY_PATH);
}

/* All its pages, less those in which lseek finds data. */
uint64_t Ctfs::kept_pages(int fd, const struct stat &status)
{
	uint64_t pages = counts_kept_ ? status.st_blocks / (page_size / 512) : 0;

	for (int64_t hole = 0; pages && hole < status.st_size;) {
		const int64_t data = lseek(fd, hole, SEEK_DATA);

		if (data < hole)
			break;
		hole = lseek(fd, data, SEEK_HOLE);
		if (hole <= data)
			break;
		pages -= std::min(pages, pages_for(hole) - data / page_size);
	}
	return pages;
}

int Ctfs::list(int fd, std::vector<Name> &names)
{
	ctu_dirent entry;
	int result = 0;

	while ((result = ctu_.readdir(fs_, fd, &entry)) > 0)
		names.push_back({entry.name, entry.type});
	return result;
}

} // namespace crashgen::subjects
