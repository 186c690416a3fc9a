// SPDX-License-Identifier: MIT
#include "scratch.h"

#include <csignal>
#include <cstdlib>
#include <dirent.h>
#include <fcntl.h>
#include <filesystem>
#include <random>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <sys/xattr.h>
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

/* @here is the only open directory, so that depth costs no descriptors. It ends where it began. */
void remove_entry(Descriptor &here, const char *name)
{
	if (!here || unlinkat(here.get(), name, 0) == 0 || errno != EISDIR)
		return;
	fchmodat(here.get(), name, S_IRWXU, 0);

	const int inner = openat(here.get(), name, directory_flags);

	if (inner < 0)
		return;
	here = Descriptor(inner);
	for (const std::string &child : names_in(inner, "."))
		remove_entry(here, child.c_str());
	if (here)
		here = Descriptor(openat(here.get(), "..", O_PATH | O_CLOEXEC));
	if (here)
		unlinkat(here.get(), name, AT_REMOVEDIR);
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
struct Janitor {
	pid_t owner = 0, pid = 0; /* a child of the owner starts its own */
	std::string prefix;
	Descriptor lifeline;

	void start();
	~Janitor()
	{
		if (owner != getpid())
			return;
		/* Unlike close(), this works although a child of ours has a copy. */
		shutdown(lifeline.get(), SHUT_RDWR);
		TEMP_FAILURE_RETRY(waitpid(pid, nullptr, 0));
	}
};

/* Returns once the janitor is out of reach of a signal to our group. */
void Janitor::start()
{
	std::random_device device;
	int ends[2];
	char byte = 0;

	prefix = parent_directory() + "/ctfs-oracle-" + std::to_string(device()) +
		 std::to_string(device()) + "-";
	must(access("/proc/self/fd", X_OK), "the oracle needs /proc");
	must(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends), "socketpair");
	lifeline = Descriptor(ends[0]);
	pid = fork();
	if (!pid)
		be_janitor(ends[1], prefix);
	close(ends[1]);
	if (TEMP_FAILURE_RETRY(read(ends[0], &byte, 1)) != 1)
		throw std::runtime_error(
			"cannot start the process that cleans up after the oracle");
	owner = getpid();
}

} // namespace

void remove_tree(const std::string &path)
{
	const std::filesystem::path full = std::filesystem::absolute(path);
	Descriptor parent(open(full.parent_path().c_str(), O_PATH | O_CLOEXEC));

	remove_entry(parent, full.filename().c_str());
}

int64_t whole(int64_t written, size_t len)
{
	if (written >= 0 && static_cast<size_t>(written) < len)
		throw std::system_error(
			ENOSPC, std::generic_category(),
			"the oracle's temporary directory is full (TMPDIR chooses another)");
	return written;
}

Scratch::Scratch()
{
	static Janitor janitor;

	if (janitor.owner != getpid())
		janitor.start();
	for (int i = 0;; i++) {
		path_ = janitor.prefix + std::to_string(i);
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
