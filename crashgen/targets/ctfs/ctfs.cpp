// SPDX-License-Identifier: MIT
#include "ctfs.h"

#include "fs/broken.h"

namespace crashgen::fs {
namespace {

class CtuAt {
public:
	explicit CtuAt(At at) : at_{at.dir == At::root ? CTU_ROOT : at.dir, at.path, nullptr} {}
	const ctu_at *get() const { return &at_; }

private:
	ctu_at at_;
};

} // namespace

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

int Ctfs::openat(At at, int flags, mode_t mode)
{
	return ctu_.openat(fs_, CtuAt(at).get(), flags, mode);
}

int Ctfs::fstatat(At at, struct stat *out, int flags)
{
	return ctu_.fstatat(fs_, CtuAt(at).get(), out, flags);
}

int Ctfs::faccessat(At at, int mode, int flags)
{
	return ctu_.faccessat(fs_, CtuAt(at).get(), mode, flags, nullptr);
}

int Ctfs::truncateat(At at, off_t size)
{
	return ctu_.truncateat(fs_, CtuAt(at).get(), size);
}

int Ctfs::mkdirat(At at, mode_t mode)
{
	return ctu_.mkdirat(fs_, CtuAt(at).get(), mode);
}

int Ctfs::linkat(At from, At to, int flags)
{
	return ctu_.linkat(fs_, CtuAt(from).get(), CtuAt(to).get(), flags);
}

int Ctfs::symlinkat(Path target, At at)
{
	return ctu_.symlinkat(fs_, target.c_str(), CtuAt(at).get());
}

int64_t Ctfs::readlinkat(At at, char *buf, size_t len)
{
	return ctu_.readlinkat(fs_, CtuAt(at).get(), buf, len);
}

int Ctfs::unlinkat(At at, int flags)
{
	return ctu_.unlinkat(fs_, CtuAt(at).get(), flags);
}

int Ctfs::renameat(At from, At to, unsigned int flags)
{
	return ctu_.renameat(fs_, CtuAt(from).get(), CtuAt(to).get(), flags);
}

int Ctfs::fchmodat(At at, mode_t mode, int flags)
{
	return ctu_.fchmodat(fs_, CtuAt(at).get(), mode, flags);
}

int Ctfs::fchownat(At at, uid_t uid, gid_t gid, int flags)
{
	return ctu_.fchownat(fs_, CtuAt(at).get(), uid, gid, flags);
}

int Ctfs::utimensat(At at, const timespec times[2], int flags)
{
	return ctu_.utimensat(fs_, CtuAt(at).get(), times, flags);
}

int Ctfs::path_by(decltype(&ctu_file_path) call, int fd, std::string &path)
{
	char text[path_max];
	const ssize_t length = call(fs_, fd, text, sizeof(text));

	if (length < 0)
		return length == -ERANGE ? -ENAMETOOLONG : static_cast<int>(length);
	path.assign(text, length);
	return 0;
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
