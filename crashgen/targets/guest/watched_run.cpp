// SPDX-License-Identifier: MIT
#include "watched_run.h"

#include "support/files.h"
#include "support/words.h"

#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>

#include <csignal>
#include <future>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <thread>

namespace crashgen::guest {
namespace {

/* The copy's number in the program. It is the same in each run, and so is what that prints. */
constexpr int copy_number = 100;
constexpr size_t most_printed = 64 << 10;
constexpr int none = -1;

/* Which arguments of a system call give its file, and its range. */
struct Reach {
	uint32_t call;
	int file, length, offset;
};

constexpr Reach reaches[] = {
	{SYS_pread64, 0, 2, 3},
	{SYS_read, 0, 2, none},
	{SYS_mmap, 4, 1, 5},
	/* What it writes it may read again, and that must not then be filled in. */
	{SYS_pwrite64, 0, 2, 3},
	{SYS_write, 0, 2, none},
	{SYS_lseek, 0, none, none}, /* only to find a hole */
	{SYS_readv, 0, none, none},
	{SYS_preadv, 0, none, none},
	{SYS_preadv2, 0, none, none},
	{SYS_writev, 0, none, none},
	{SYS_pwritev, 0, none, none},
	{SYS_pwritev2, 0, none, none},
	{SYS_sendfile, 1, none, none},
	{SYS_splice, 0, none, none},
	{SYS_copy_file_range, 0, none, none},
	{SYS_io_setup, none, none, none},
	{SYS_io_uring_setup, none, none, none},
};

/* For the calling thread and all that it starts. Gives the descriptor that hears of the calls. */
int install_filter()
{
	constexpr auto load = [](uint32_t offset) -> sock_filter {
		return BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offset);
	};
	constexpr auto argument = [](uint32_t index) -> uint32_t {
		return offsetof(seccomp_data, args) + index * sizeof(uint64_t);
	};
	constexpr sock_filter allow = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
	constexpr sock_filter tell = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_USER_NOTIF);
	std::vector<sock_filter> code = {
		load(offsetof(seccomp_data, arch)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, AUDIT_ARCH_X86_64, 1, 0),
		tell,
		load(offsetof(seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_mmap, 0, 4),
		load(argument(3)),
		BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, MAP_ANONYMOUS, 0, 1),
		allow,
		tell,
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_lseek, 0, 4),
		load(argument(2)),
		BPF_JUMP(BPF_JMP | BPF_JGE | BPF_K, SEEK_DATA, 1, 0),
		allow,
		tell,
	};

	for (const Reach &reach : reaches)
		code.insert(code.end(),
			    {BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, reach.call, 0, 1), tell});
	code.push_back(allow);

	const sock_fprog program{static_cast<unsigned short>(code.size()), code.data()};

	prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
	return static_cast<int>(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER,
					SECCOMP_FILTER_FLAG_NEW_LISTENER, &program));
}

class Copy {
public:
	explicit Copy(std::string_view device)
		: device_(device), file_(must(memfd_create("image", MFD_CLOEXEC), "memfd_create")),
		  filled_(fs::pages_for(device.size()))
	{
		must(ftruncate(file_.get(), static_cast<off_t>(device.size())), "ftruncate");
		must(fstat(file_.get(), &status_), "fstat");
	}

	int file() const { return file_.get(); }
	void fill(uint64_t offset, uint64_t length);
	/* Lets the next call that waits at @listener go on. */
	void serve(int listener);

	std::vector<fs::Range> reads;

private:
	void prepare_for(const seccomp_notif &notice);

	const std::string_view device_;
	const Descriptor file_;
	struct stat status_{};
	std::vector<bool> filled_;
};

void Copy::fill(uint64_t offset, uint64_t length)
{
	if (offset >= device_.size() || !length)
		return;

	const uint64_t end = offset + std::min<uint64_t>(length, device_.size() - offset);

	if (reads.empty() || offset < reads.back().begin || end > reads.back().end)
		reads.push_back({offset, end});
	for (uint64_t page = offset / fs::page_size; page < fs::pages_for(end); page++) {
		const uint64_t first = page;

		for (; page < fs::pages_for(end) && !filled_[page]; page++)
			filled_[page] = true;

		const auto bytes =
			device_.substr(first * fs::page_size, (page - first) * fs::page_size);

		write_at(file(), bytes.data(), bytes.size(), first * fs::page_size, "fsck's image");
	}
}

void Copy::prepare_for(const seccomp_notif &notice)
{
	const auto &words = notice.data.args;
	const Reach *reach = std::find_if(std::begin(reaches), std::end(reaches), [&](Reach each) {
		return each.call == static_cast<uint32_t>(notice.data.nr);
	});

	if (notice.data.arch != AUDIT_ARCH_X86_64 || reach == std::end(reaches) ||
	    reach->file == none)
		return fill(0, UINT64_MAX);

	const std::string process = "/proc/" + std::to_string(notice.pid);
	const std::string number = std::to_string(static_cast<int>(words[reach->file]));
	struct stat status{};
	std::string key;
	uint64_t offset = 0;

	if (stat((process + "/fd/" + number).c_str(), &status))
		return fill(0, UINT64_MAX);
	if (status.st_ino != status_.st_ino || status.st_dev != status_.st_dev)
		return;
	if (reach->offset != none)
		offset = words[reach->offset];
	else if (reach->length == none ||
		 !(std::ifstream(process + "/fdinfo/" + number) >> key >> offset))
		return fill(0, UINT64_MAX);
	/* A mapping has whole pages, and can be made to grow. */
	fill(offset, reach->call == SYS_mmap ? UINT64_MAX : words[reach->length]);
}

void Copy::serve(int listener)
{
	seccomp_notif notice{};

	if (ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &notice))
		return; /* It has been killed meanwhile. */
	prepare_for(notice);

	seccomp_notif_resp response{notice.id, 0, 0, SECCOMP_USER_NOTIF_FLAG_CONTINUE};

	if (ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &response) && errno != ENOENT)
		must(-1, "cannot let fsck go on");
}

/* A filter cannot be taken off, so a thread takes it on, starts the program and waits for it. */
class Keeper {
public:
	Keeper(const Strings &argv, Copy &copy, int output);
	Keeper(const Keeper &) = delete;
	Keeper &operator=(const Keeper &) = delete;
	~Keeper() { finish(); }

	int listener() const { return listener_.get(); }
	/* Hangs up when the program has ended. */
	int end() const { return end_.get(); }
	/* Kills what is left of it, and gives its status. */
	int finish();

private:
	pid_t start(char *const *argv, int copy, int output);

	Descriptor listener_, end_;
	pid_t pid_ = 0;
	int status_ = 0;
	std::thread thread_;
};

pid_t Keeper::start(char *const *argv, int copy, int output)
{
	const Descriptor nothing(open("/dev/null", O_RDONLY | O_CLOEXEC));
	const int input = nothing.get();
	std::vector<char *> environment = {const_cast<char *>("LC_ALL=C")};
	volatile int error = 0;
	sigset_t no_signal;

	for (char **each = environ; *each; each++)
		if (std::string_view(*each).substr(0, 7) != "LC_ALL=")
			environment.push_back(*each);
	environment.push_back(nullptr);
	sigemptyset(&no_signal);

	char *const *variables = environment.data();
	/* NOLINTBEGIN(clang-analyzer-*): posix_spawn() cannot tie a child's life to its parent's */
	const pid_t pid = vfork(); /* NOLINT(bugprone-unsafe-functions) */

	if (!pid) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		setpgid(0, 0);
		dup2(input, STDIN_FILENO);
		dup2(output, STDOUT_FILENO);
		dup2(output, STDERR_FILENO);
		dup2(copy, copy_number);
		fcntl(copy_number, F_SETFD, 0);
		sigprocmask(SIG_SETMASK, &no_signal, nullptr);
		execvpe(argv[0], argv, variables);
		error = errno;
		_exit(127);
	}
	/* NOLINTEND(clang-analyzer-*) */
	if (pid > 0 && error)
		waitpid(pid, nullptr, 0);
	return pid < 0 ? -errno : error ? -error : pid;
}

Keeper::Keeper(const Strings &argv, Copy &copy, int output)
{
	std::vector<char *> words;
	std::promise<void> started;
	int ends[2];

	for (const std::string &word : argv)
		words.push_back(const_cast<char *>(word.c_str()));
	words.push_back(nullptr);
	must(pipe2(ends, O_CLOEXEC), "pipe");
	end_ = Descriptor(ends[0]);

	const std::future<void> start_is_made = started.get_future();
	std::exception_ptr failure;

	thread_ =
		std::thread([&, told = std::move(started), alive = Descriptor(ends[1])]() mutable {
			siginfo_t ending{};
			sigset_t all;

			sigfillset(&all);
			pthread_sigmask(SIG_BLOCK, &all, nullptr);
			listener_ = Descriptor(install_filter());
			try {
				if (!listener_)
					copy.fill(0, UINT64_MAX);
				pid_ = start(words.data(), copy.file(), output);
			} catch (...) {
				failure = std::current_exception();
			}
			told.set_value();
			/* It stays a zombie, so that its number is still its own in finish(). */
			if (pid_ > 0)
				waitid(P_PID, pid_, &ending, WEXITED | WNOWAIT);
			alive = Descriptor();
		});
	start_is_made.wait();
	if (pid_ > 0)
		return;
	thread_.join();
	if (failure)
		std::rethrow_exception(failure);
	throw std::system_error(-pid_, std::generic_category(), "cannot start " + argv[0]);
}

int Keeper::finish()
{
	if (thread_.joinable()) {
		kill(-pid_, SIGKILL);
		kill(pid_, SIGKILL);
		listener_ = Descriptor();
		thread_.join();
		waitpid(pid_, &status_, 0);
	}
	return status_;
}

/* Adds what the pipe holds to @text, and says whether it held anything. */
bool read_printed(Descriptor &pipe, std::string &text)
{
	char bytes[4096];
	const ssize_t count = pipe ? read(pipe.get(), bytes, sizeof(bytes)) : -1;

	if (count > 0 && text.size() < most_printed)
		text.append(bytes, count);
	if (!count)
		pipe = Descriptor();
	return count > 0;
}

} // namespace

WatchedRun run_watched(const Strings &command, std::string_view placeholder,
		       std::string_view device, std::chrono::milliseconds limit)
{
	const auto deadline = std::chrono::steady_clock::now() + limit;
	const std::string path = "/proc/self/fd/" + std::to_string(copy_number);
	Strings argv = command;
	Copy copy(device);
	Finished finished;
	int ends[2];

	for (std::string &word : argv)
		word = replace_all(word, std::string(placeholder), path);
	must(pipe2(ends, O_CLOEXEC), "pipe");

	Descriptor printed(ends[0]);
	Keeper keeper(argv, copy, Descriptor(ends[1]).get());

	fcntl(printed.get(), F_SETFL, O_NONBLOCK);
	for (bool ended = false; !ended && !finished.timed_out;) {
		pollfd events[] = {{keeper.listener(), POLLIN, 0},
				   {printed.get(), POLLIN, 0},
				   {keeper.end(), POLLIN, 0}};

		poll(events, std::size(events), 100);
		if (events[0].revents & POLLIN)
			copy.serve(keeper.listener());
		if (events[1].revents)
			read_printed(printed, finished.output);
		ended = events[2].revents;
		finished.timed_out = !ended && std::chrono::steady_clock::now() > deadline;
	}
	finished.status = keeper.finish();
	while (read_printed(printed, finished.output) && finished.output.size() < most_printed)
		;
	finished.output = replace_all(finished.output, path, "image");
	return {std::move(finished), std::move(copy.reads)};
}

} // namespace crashgen::guest
