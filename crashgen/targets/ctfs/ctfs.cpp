// SPDX-License-Identifier: MIT
#include "ctfs.h"

#include "fs/broken.h"

namespace crashgen::fs {

Space Ctfs::space()
{
	struct statfs status{};

	usable(ctu_.statfs(fs_, &status), "statfs", "/");
	return {status.f_bavail, status.f_bfree, status.f_ffree, CTU_ENOSPC_SLACK};
}

void Ctfs::act_for(const Identity &identity)
{
	const ctu_identity who = to_ctu(identity);

	usable(ctu_.set_identity(fs_, &who), "set_identity", "/");
}

FsckReport Ctfs::fsck()
{
	ctu_census census{};
	std::optional<std::string> first;
	const auto keep = [](void *context, const char *problem) {
		auto &kept = *static_cast<std::optional<std::string> *>(context);

		if (!kept)
			kept = problem;
	};
	const int result = ctu_.check(fs_, keep, &first, &census);

	if (result && !first)
		first = result_name(result);
	return {first, census.orphans};
}

int Ctfs::flink(int fd, Path new_path)
{
	const ctu_at from = {fd, "", nullptr};
	const ctu_at to = {CTU_ROOT, new_path.c_str(), nullptr};

	return ctu_.linkat(fs_, &from, &to, AT_EMPTY_PATH);
}

int Ctfs::list(int fd, std::vector<Name> &names)
{
	ctu_dirent entry;
	int result = 0;

	while ((result = ctu_.readdir(fs_, fd, &entry)) > 0)
		names.push_back({entry.name, entry.type});
	return result;
}

} // namespace crashgen::fs
