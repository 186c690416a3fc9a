// SPDX-License-Identifier: MIT
/* In a guest: the libctu that users link, for the recoveries of in_guest.cpp. */
#include "ctfs.h"
#include "targets/guest/inside/linked_system.h"

namespace crashgen::guest {
namespace {

#define ADDRESS(name) ctu_##name,
#define RIG_ADDRESS(name) name,
constexpr fs::CtuFunctions libctu = {CTU_FUNCTIONS(ADDRESS) RIG_FUNCTIONS(RIG_ADDRESS)};
#undef RIG_ADDRESS
#undef ADDRESS

class LinkedCtfs final : public LinkedSystem {
public:
	std::unique_ptr<fs::FileSystem> mount(const std::string &device, const std::string &mode,
					      int &error, std::string &why) override
	{
		ctu_mount_options options{};
		ctu_error said{};

		options.mode = mode == "strict" ? CTU_STRICT : CTU_SYNC;
		error = ctu_mount(device.c_str(), &options, &handle_, &said);
		why = said.message;
		return error ? nullptr : std::make_unique<fs::Ctfs>(libctu, handle_);
	}

	int64_t check(std::string &problem) override
	{
		const fs::FsckReport report = fs::Ctfs(libctu, handle_).fsck();

		problem = report.problem.value_or("");
		return report.problem ? -1 : static_cast<int64_t>(report.orphans);
	}

private:
	ctu_fs *handle_ = nullptr;
};

} // namespace

LinkedSystem &linked_system()
{
	static LinkedCtfs ctfs;

	return ctfs;
}

} // namespace crashgen::guest
