// SPDX-License-Identifier: MIT
#include "scratch.h"

#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <dirent.h>
#include <fcntl.h>
#include <random>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <sys/xattr.h>
#include <system_error>
#include <vector>

namespace crashgen::fs {
namespace {

constexpr int most_at_once = 16;
constexpr int directory_flags = O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;

std::vector<std::string> names_in(int at, const char *path)
{
	std::vector<std::string> names;
	const int fd = openat(at, path, directory_flags);
	DIR *dir = fd < 0 ? nullptr : fdopendir(fd);

	if (!dir)
		return names;
	while (const dirent *entry = readdir(dir))
		if (std::string name = entry->d_name; name != "." && name != "..")
			names.push_back(std::move(name));
	closedir(dir);
	return names;
}

std::string parent_directory()
{
	const char *chosen = std::getenv("TMPDIR");

	if (chosen && *chosen)
		return chosen;
	return access("/dev/shm", W_OK | X_OK) == 0 ? "/dev/shm" : "/tmp";
}

[[noreturn]] void be_janitor(int lifeline, const std::string &prefix)
{
	char byte = 0;

	setsid();
	prctl(PR_SET_NAME, "ctfs-janitor");
	for (const int signal : {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGPIPE})
		std::signal(signal, SIG_IGN);
	/* Whoever reads the owner's output must not wait for us. */
	for (const std::string &name : names_in(AT_FDCWD, "/proc/self/fd"))
		if (const int fd = std::stoi(name); fd != lifeline)
			close(fd);
	if (write(lifeline, &byte, 1) == 1)
		TEMP_FAILURE_RETRY(read(lifeline, &byte, 1));
	for (int i = 0; i < most_at_once; i++) {
		const std::string path = prefix + std::to_string(i);
		struct stat status{};

		if (!lstat(path.c_str(), &status) && status.st_uid == geteuid())
			remove_tree(path);
	}
	_exit(0);
}

/* Looks after the paths that begin with its prefix. A fork is slow, so a process has one. */
class Janitor {
public:
	Janitor() = default;
	Janitor(const Janitor &) = delete;
	Janitor &operator=(const Janitor &) = delete;
	~Janitor()
	{
		if (owner_ != getpid())
			return;
		/* Unlike close(), this works although a child of ours has a copy. */
		shutdown(lifeline_.get(), SHUT_RDWR);
		TEMP_FAILURE_RETRY(waitpid(pid_, nullptr, 0));
	}

	const std::string &prefix()
	{
		if (owner_ != getpid())
			start();
		return prefix_;
	}

private:
	void start();

	pid_t owner_ = 0, pid_ = 0;
	std::string prefix_;
	Descriptor lifeline_;
};

/* Returns once the janitor is out of reach of a signal to our group. */
void Janitor::start()
{
	std::random_device device;
	int ends[2];
	char byte = 0;

	prefix_ = parent_directory() + "/ctfs-oracle-" + std::to_string(device()) +
		  std::to_string(device()) + "-";
	if (access("/proc/self/fd", X_OK))
		throw std::system_error(errno, std::generic_category(), "the oracle needs /proc");
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
		throw std::system_error(errno, std::generic_category(), "socketpair");
	lifeline_ = Descriptor(ends[0]);
	pid_ = fork();
	if (!pid_)
		be_janitor(ends[1], prefix_);
	close(ends[1]);
	if (TEMP_FAILURE_RETRY(read(ends[0], &byte, 1)) != 1)
		throw std::runtime_error(
			"cannot start the process that cleans up after the oracle");
	owner_ = getpid();
}

} // namespace

void remove_tree(const std::string &path)
{
	struct Level {
		std::string name;
		std::vector<std::string> left;
	};
	/* Only one directory is open at a time, so that depth is no limit. */
	std::vector<Level> levels{{"", {path}}};
	Descriptor here;
	int at = AT_FDCWD;

	while (levels.size() > 1 || !levels.back().left.empty()) {
		if (levels.back().left.empty()) {
			const std::string name = std::move(levels.back().name);

			levels.pop_back();
			if (levels.size() > 1)
				here = Descriptor(openat(at, "..", O_PATH | O_CLOEXEC));
			if (!here)
				return;
			at = levels.size() > 1 ? here.get() : AT_FDCWD;
			unlinkat(at, name.c_str(), AT_REMOVEDIR);
			continue;
		}

		const std::string name = std::move(levels.back().left.back());

		levels.back().left.pop_back();
		if (unlinkat(at, name.c_str(), 0) == 0 || errno != EISDIR)
			continue;
		fchmodat(at, name.c_str(), S_IRWXU, 0);
		if (const int inner = openat(at, name.c_str(), directory_flags); inner >= 0) {
			here = Descriptor(inner);
			at = inner;
			levels.push_back({name, names_in(at, ".")});
		}
	}
}

Scratch::Scratch()
{
	static Janitor janitor;

	for (int i = 0;; i++) {
		path_ = janitor.prefix() + std::to_string(i);
		if (!mkdir(path_.c_str(), S_IRWXU))
			break;
		if (const int error = errno; error != EEXIST || i + 1 == most_at_once)
			throw std::system_error(error, std::generic_category(),
						"cannot make the oracle's directory in " +
							parent_directory() +
							" (TMPDIR chooses another)");
	}
	umask_ = umask(0);
	/* What is made inside must inherit neither a group nor an access list. */
	chmod(path_.c_str(), S_IRWXU);
	removexattr(path_.c_str(), "system.posix_acl_default");
}

Scratch::~Scratch()
{
	remove_tree(path_);
	umask(umask_);
}

} // namespace crashgen::fs
