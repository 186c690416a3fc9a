// SPDX-License-Identifier: MIT
/* The names of a guest's stacks, from a made-up kernel, an object file and this program. */
#include "record/qemu/sites.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "record/qemu/desk_format.h"

namespace crashgen::guest {
namespace {

constexpr uint64_t kernel_text = 0xffffffff81000000, module_text = 0xffffffffc0000000;
/* The functions of the made-up kernel. */
enum Function : uint16_t {
	flushcache = 0,
	vfs_write = 0x100,
	built_in = 0x200
};
enum InModule : uint16_t {
	toy_helper = 0,
	toy_write = 0x100,
	toy_exit = 0x200,
	other = 0x1000
};

uint64_t in_kernel(uint64_t offset)
{
	return (kernel_text + offset) % (2 * DESK_KERNEL);
}

uint32_t line_in_toy(const std::string &comment)
{
	std::ifstream file(TOY_MODULE_SOURCE);
	uint32_t number = 1;

	for (std::string line; std::getline(file, line); number++)
		if (line.find("/* " + comment + " */") != std::string::npos)
			return number;
	throw std::logic_error("no such comment");
}

uint64_t code_in_this_program()
{
	const auto *at = reinterpret_cast<const uint8_t *>(&line_in_toy);
	const uint64_t offset = reinterpret_cast<uintptr_t>(at) % DESK_PAGE;

	return desk_page_code(at - offset) | offset;
}

class GuestSites : public testing::Test {
protected:
	void SetUp() override
	{
		std::filesystem::create_directories(folder_);
		std::filesystem::copy_file(TOY_MODULE, folder_ / "renamed.ko");
	}
	void TearDown() override { std::filesystem::remove_all(folder_); }

	/* Those of a guest that has loaded its modules at @start. */
	Sites &boot(uint64_t start = module_text)
	{
		const std::string symbols = folder_ / std::to_string(start);
		const std::vector<std::string> files = {
			folder_ / "missing", TOY_MODULE_SOURCE, folder_ / "renamed.ko",
			std::filesystem::read_symlink("/proc/self/exe")};

		std::ofstream(symbols) << std::hex << start + other << " t toy_write\t[other]\n"
				       << start + toy_helper << " t toy_flush_buffer\t[toyfs]\n"
				       << start + toy_write << " t toy_write\t[toyfs]\n"
				       << start + toy_exit << " t toy_exit\t[toyfs]\n"
				       << "damaged\n"
				       << kernel_text + flushcache << " T __memcpy_flushcache\n"
				       << kernel_text + vfs_write << " T vfs_write\n"
				       << kernel_text + vfs_write + 1 << " d no_function\n"
				       << kernel_text + built_in << " t ext4_sync.isra.0\n";
		start_ = start;
		return sites_.emplace(KernelCode(symbols, files, "EXT4"), files);
	}

	uint64_t in_module(uint64_t offset) const { return (start_ + offset) % (2 * DESK_KERNEL); }

private:
	const std::filesystem::path folder_ =
		std::filesystem::temp_directory_path() / ("sites-" + std::to_string(getpid()));
	uint64_t start_ = 0;
	std::optional<Sites> sites_;
};

TEST_F(GuestSites, TheSiteIsTheFileSystemsOwnLine)
{
	Sites &sites = boot();
	const Stack stack = sites.stack(
		sites.number({in_kernel(flushcache + 4), in_module(toy_helper),
			      in_module(toy_write), in_module(toy_exit), in_kernel(vfs_write)}));

	ASSERT_EQ(stack.helpers.size(), 2U);
	EXPECT_EQ(stack.helpers[0].label(), "__memcpy_flushcache+0x4");
	EXPECT_EQ(stack.helpers[1].line, line_in_toy("helper"));
	EXPECT_EQ(stack.site.function, "toy_write");
	EXPECT_EQ(stack.site.line, line_in_toy("write"));
	ASSERT_EQ(stack.callers.size(), 1U);
	EXPECT_EQ(stack.callers[0].line, line_in_toy("exit"));
}

TEST_F(GuestSites, WithNoLinesItIsAFunction)
{
	Sites &sites = boot();
	const auto site_under = [&](uint64_t caller) {
		return sites.site(sites.number({in_kernel(flushcache), caller}));
	};

	EXPECT_EQ(site_under(in_module(other + 2)).label(), "toy_write+0x2");
	EXPECT_EQ(site_under(in_kernel(built_in + 16)).label(), "ext4_sync.isra.0+0x10");
	EXPECT_EQ(site_under(in_kernel(built_in)).function, "ext4_sync");
	EXPECT_EQ(site_under(in_kernel(vfs_write + 8)).function, "__memcpy_flushcache");
	EXPECT_EQ(sites.site(sites.number({in_kernel(1 << 24)})).label(), "0xffffffff82000000");
}

TEST_F(GuestSites, AProgramIsKnownByItsPagesAndTheAgentIsLeftOut)
{
	Sites &sites = boot();
	const uint64_t store = in_kernel(flushcache), agent = 0x123456;
	const uint32_t site = sites.number({store, agent, code_in_this_program(), agent});

	EXPECT_EQ(site, sites.number({store, code_in_this_program()}));
	EXPECT_NE(sites.site(site).function.find("line_in_toy"), std::string::npos);
	EXPECT_NE(sites.site(site).file.find("sites_test.cpp"), std::string::npos);
	EXPECT_EQ(sites.site(sites.number({agent})).label(), "0x123456");
}

TEST_F(GuestSites, AHashHoldsTheCallersButNotWhereTheModuleIs)
{
	const auto hash_at = [&](uint64_t start, uint64_t caller) {
		Sites &sites = boot(start);

		return sites.site_hash(sites.number({in_kernel(flushcache), in_module(caller)}));
	};
	const uint64_t hash = hash_at(module_text, toy_write);

	EXPECT_EQ(hash, hash_at(module_text + 0x50000, toy_write));
	EXPECT_NE(hash, hash_at(module_text, toy_write + 1));
	EXPECT_NE(hash, hash_at(module_text, toy_exit));
}

} // namespace
} // namespace crashgen::guest
