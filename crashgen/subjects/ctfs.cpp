// SPDX-License-Identifier: MIT
#include "ctfs.h"

#include "broken.h"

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

int Ctfs::list(int fd, std::vector<Name> &names)
{
	ctu_dirent entry;
	int result = 0;

	while ((result = ctu_.readdir(fs_, fd, &entry)) > 0)
		names.push_back({entry.name, entry.type});
	return result;
}

} // namespace crashgen::subjects
