// SPDX-License-Identifier: MIT
/* ctfs-compare: seeded random calls must give the same results on ctFS as on Linux. */
#include "comparison.h"
#include "fs/broken.h"
#include "fs/probe.h"

#include <algorithm>
#include <charconv>
#include <functional>
#include <grp.h>
#include <iostream>
#include <random>
#include <sys/prctl.h>
#include <system_error>

namespace crashgen::fs {
namespace {

constexpr const char *usage = R"(usage: ctfs-compare [OPTION]...
  --calls N      random calls to make (100000)
  --seed N       (0)
  --mode MODE    sync or strict (sync)
  --size MIB     of the image, 1 to 4096 (24)
  --image PATH   format this file or PM device, and keep it; by default a temporary file
  --force        let --image replace what is there
  --user UID     as root: become this ordinary user first
  --many-users   as root: make the calls as three users in turn
Exit status: 0 the same, 1 a difference, 2 bad arguments, 3 could not run.
)";

/* After each round the image is checked and mounted again. Every third round is nearly full. */
constexpr uint64_t calls_in_round = 2500;

struct Options {
	uint64_t calls = 100000, seed = 0, size = 24, user = 0;
	std::string mode = "sync", image;
	bool force = false, many_users = false;
};

uint64_t number(const std::string &option, const std::string &word, uint64_t low, uint64_t high)
{
	uint64_t value = 0;
	const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), value);

	if (error != std::errc() || end != word.data() + word.size() || value < low || value > high)
		throw BadInput(option + " takes a number from " + std::to_string(low) + " to " +
			       std::to_string(high) + ", not '" + word + "'");
	return value;
}

Options parse(const std::vector<std::string> &words)
{
	Options options;

	for (size_t i = 0; i < words.size(); i++) {
		const std::string &option = words[i];
		const auto value = [&]() -> const std::string & {
			if (++i == words.size())
				throw BadInput(option + " needs a value");
			return words[i];
		};

		if (option == "--calls")
			options.calls = number(option, value(), 1, UINT32_MAX);
		else if (option == "--seed")
			options.seed = number(option, value(), 0, UINT64_MAX);
		else if (option == "--size")
			options.size = number(option, value(), 1, 4096);
		else if (option == "--user")
			options.user = number(option, value(), 1, INT32_MAX);
		else if (option == "--mode")
			options.mode = value();
		else if (option == "--image")
			options.image = value();
		else if (option == "--force")
			options.force = true;
		else if (option == "--many-users")
			options.many_users = true;
		else
			throw BadInput("unknown option " + option);
	}
	if (options.mode != "sync" && options.mode != "strict")
		throw BadInput("--mode is sync or strict");
	if (options.user && options.many_users)
		throw BadInput("--user and --many-users exclude each other");
	return options;
}

void take_identity(const Options &options)
{
	const auto id = static_cast<uid_t>(options.user);
	const gid_t group = 1003;

	if ((id || options.many_users) && (geteuid() || !is_mapped_uid(id ? id : 1002)))
		throw std::runtime_error("skipped: acting for other users needs root");
	if (id && (setgroups(1, &group) || setgid(id) || setuid(id) || prctl(PR_SET_DUMPABLE, 1)))
		throw std::system_error(errno, std::generic_category(), "cannot change user");
}

class Mount {
public:
	explicit Mount(const Options &options) : image_(options.image)
	{
		ctu_mount_options how{};
		ctu_error error{};

		how.mode = options.mode == "sync" ? CTU_SYNC : CTU_STRICT;
		how.flags = CTU_MOUNT_SCRATCH;
		if (ctu_mount(image_.c_str(), &how, &handle_, &error))
			throw Broken("usable", "the image mounts", error.message);
		fs_ = std::make_unique<Ctfs>(linked, handle_);
	}
	Mount(const Mount &) = delete;
	Mount &operator=(const Mount &) = delete;
	~Mount()
	{
		if (handle_)
			ctu_unmount(handle_);
	}

	Ctfs &fs() { return *fs_; }

	void unmount_and_check()
	{
		const auto print = [](void *, const char *problem) {
			std::cerr << problem << '\n';
		};
		ctu_census census{};
		ctu_error error{};

		usable(ctu_unmount(std::exchange(handle_, nullptr)), "unmount", image_);
		if (ctu_fsck(image_.c_str(), print, nullptr, &census, &error))
			throw Broken("fsck", "fsck is clean after unmount", error.message);
	}

private:
#define ADDRESS(name) ctu_##name,
#define RIG_ADDRESS(name) name,
	static constexpr CtuFunctions linked = {CTU_FUNCTIONS(ADDRESS) RIG_FUNCTIONS(RIG_ADDRESS)};
#undef RIG_ADDRESS
#undef ADDRESS

	std::string image_;
	ctu_fs *handle_ = nullptr;
	std::unique_ptr<Ctfs> fs_;
};

void format(const Options &options)
{
	ctu_mkfs_options how{};
	ctu_error error{};
	ctu_env env = *ctu_env_host();
	std::mt19937_64 random(options.seed);

	/* The image's hash seed decides when buckets split, so a failure repeats only with it. */
	env.context = &random;
	env.random = [](void *context, void *buf, size_t len) {
		std::generate_n(static_cast<uint8_t *>(buf), len,
				std::ref(*static_cast<std::mt19937_64 *>(context)));
	};
	how.env = &env;
	how.size = options.size << 20;
	how.flags = options.force ? CTU_MKFS_FORCE : 0;
	if (ctu_mkfs(options.image.c_str(), &how, &error))
		throw BadInput(error.message);
}

void compare(const Options &options, Comparison &comparison)
{
	const Space empty = Mount(options).fs().space();

	for (uint64_t done = 0; done < options.calls; done += calls_in_round) {
		Mount mount(options);

		comparison.round(mount.fs(), std::min(calls_in_round, options.calls - done),
				 done / calls_in_round % 3 == 1);
		mount.unmount_and_check();
	}

	Mount mount(options);

	comparison.delete_everything(mount.fs());
	expect_no_leak(empty, mount.fs().space());
	mount.unmount_and_check();
}

void print(const char *title, const std::map<std::string, uint64_t> &counts)
{
	std::cout << title;
	for (const auto &[name, count] : counts)
		std::cout << ' ' << name << '=' << count;
	std::cout << '\n';
}

int run(Options options)
{
	take_identity(options);

	const Scratch scratch;

	if (options.image.empty())
		options.image = scratch.path() + "/image";
	format(options);

	Comparison comparison(scratch, options.seed, options.many_users);
	const Tally &tally = comparison.tally();

	try {
		compare(options, comparison);
	} catch (const Broken &broken) {
		for (const std::string &call : comparison.recent())
			std::cout << "  " << call << '\n';
		std::cout << "FAIL seed " << options.seed << ", " << options.mode << ", call "
			  << tally.calls << "\n  expected  " << broken.violation.expected
			  << "\n  found     " << broken.violation.found << '\n';
		return 1;
	}
	print("succeeded:", tally.successes);
	print("failed:", tally.errors);
	std::cout << "PASS " << tally.calls << " calls and " << tally.trees
		  << " trees are the same on ctFS and Linux, and fsck is clean\n";
	return 0;
}

} // namespace
} // namespace crashgen::fs

int main(int argc, char **argv)
{
	using namespace crashgen;

	try {
		const std::vector<std::string> words(argv + 1, argv + argc);

		if (words == std::vector<std::string>{"--help"}) {
			std::cout << fs::usage;
			return 0;
		}
		return fs::run(fs::parse(words));
	} catch (const BadInput &error) {
		std::cerr << "ctfs-compare: " << error.what() << '\n' << fs::usage;
		return 2;
	} catch (const std::exception &error) {
		std::cerr << "ctfs-compare: " << error.what() << '\n';
		return 3;
	}
}
