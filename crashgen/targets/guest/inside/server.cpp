// SPDX-License-Identifier: MIT
#include "server.h"

#include "kernel_watch.h"
#include "library_files.h"
#include "linked_system.h"
#include "mounted_files.h"
#include "process.h"
#include "request.h"
#include "walked_files.h"

#include <cstring>
#include <filesystem>
#include <memory>
#include <optional>
#include <sys/mount.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/wait.h>

namespace crashgen::guest {
namespace {

int result_of(long result)
{
	return result < 0 ? -errno : 0;
}

LinkedSystem &linked()
{
	return linked_system ? linked_system()
			     : throw std::logic_error("this agent has no file system of its own");
}

class Server {
public:
	using Strings = std::vector<std::string>;
	using Text = const std::string &;

	explicit Server(const Surroundings &surroundings) : around_(surroundings) {}
	void run();

private:
	int64_t dispatch(Request request, Arguments &arguments);
	void answer(int64_t result, Text text);
	fs::FileSystem &files()
	{
		return files_ ? *files_ : throw std::logic_error("no root is open");
	}
	Process &process() { return process_ ? *process_ : throw std::logic_error("nothing runs"); }

	int set_clock(time_t seconds, long fraction)
	{
		return around_.set_clock({seconds, fraction});
	}
	void nap(unsigned int milliseconds) { usleep(milliseconds * 1000); }
	void fence() { asm volatile("sfence" ::: "memory"); }
	void make_folders(Text path) { std::filesystem::create_directories(path); }
	int mount(Text source, Text dir, Text type, unsigned long flags, Text options);
	int unmount(Text dir) { return result_of(umount2(dir.c_str(), 0)); }
	int look_at(Text path, Sight *sight);
	void kernel_words(bool skips, std::string &text);
	int enter(Text folder, bool is_walked);
	void leave();
	void act_for(uid_t uid, gid_t gid, const gid_t *groups, size_t count);
	int start_server(const Strings &wrap, const Strings &env, std::string &text);
	void stop_server() { stops_ = true; }
	void start(const Strings &argv, const Strings &env, Text directory, const char *input,
		   size_t input_size, uint32_t milliseconds, unsigned int ways)
	{
		process_.emplace(argv, env, directory, std::string_view(input, input_size),
				 milliseconds, ways);
	}
	int listen(std::string &packet) { return process().listen(packet) ? 0 : -ESRCH; }
	void tell(Text packet) { process().tell(packet); }
	int finish(std::string &text);
	int watch_library(bool is_declared);
	void forget()
	{
		if (around_.forget)
			around_.forget();
	}
	int fork_server();
	int mount_linked(Text device, Text mode, std::string &why);
	int64_t check_linked(std::string &problem) { return linked().check(problem); }
	/* Whether nobody has the device, not even a module. */
	int claim(Text device) { return Descriptor(open(device.c_str(), O_EXCL)) ? 0 : -EBUSY; }

	const Surroundings &around_;
	Letterhead &head_ = *reinterpret_cast<Letterhead *>(around_.mailbox);
	Reply reply_ = Reply::done;
	bool is_server_ = around_.is_server;
	bool stops_ = false;
	bool is_another_ = false; /* it acts for someone else than it was started as */
	std::unique_ptr<fs::FileSystem> files_;
	std::optional<Process> process_;
	Descriptor kernel_log_;
	std::string folder_; /* of files_ */
	KernelWatch *watch_ = nullptr;
};

int Server::mount(Text source, Text dir, Text type, unsigned long flags, Text options)
{
	/* Linux copies a whole page of options, and byte by byte if it nears the top of the stack.
	 */
	const std::string page = options + std::string(4096, '\0');

	return result_of(::mount(source.c_str(), dir.c_str(), type.c_str(), flags,
				 options.empty() ? nullptr : page.c_str()));
}

/* By system calls, since it is the kernel's view that is wanted, and no library's. */
int Server::look_at(Text path, Sight *sight)
{
	constexpr uint64_t attribute_dax = 0x00200000; /* statx(2), from Linux 5.8 on */
	struct statx status{};

	if (syscall(SYS_statx, AT_FDCWD, path.c_str(), 0, STATX_INO, &status))
		return -errno;
	*sight = {makedev(status.stx_dev_major, status.stx_dev_minor),
		  (status.stx_attributes_mask & attribute_dax) != 0,
		  (status.stx_attributes & attribute_dax) != 0};
	return 0;
}

/* Those since the last call, of any level. The console has only the graver ones. */
void Server::kernel_words(bool skips, std::string &text)
{
	char record[8192];
	ssize_t length = 0;

	if (!kernel_log_)
		kernel_log_ =
			Descriptor(open(around_.kernel_log, O_RDONLY | O_NONBLOCK | O_CLOEXEC));
	if (!kernel_log_)
		return;
	if (skips) {
		lseek(kernel_log_.get(), 0, SEEK_END);
		return;
	}
	/* A record is "level,number,time,flags;text\n". EPIPE says that some were overwritten. */
	while ((length = read(kernel_log_.get(), record, sizeof(record))) > 0 ||
	       (length < 0 && errno == EPIPE)) {
		std::string_view line(record, std::max<ssize_t>(length, 0));

		line.remove_prefix(line.find(';') + 1);
		text += line.substr(0, line.find('\n') + 1);
	}
}

int Server::enter(Text folder, bool is_walked)
{
	leave();
	folder_ = folder;
	try {
		if (is_server_)
			files_ = make_library_files(folder);
		else if (is_walked)
			files_ = std::make_unique<WalkedFiles>(folder);
		else
			files_ = std::make_unique<MountedFiles>(folder);
	} catch (const std::system_error &error) {
		return -error.code().value();
	}
	return 0;
}

void Server::leave()
{
	if (is_another_)
		act_for(getuid(), getgid(), nullptr, 0);
	files_.reset();
}

/* Only user 0 can. It stays the real one, so the way back is open. This is for one thread alone. */
void Server::act_for(uid_t uid, gid_t gid, const gid_t *groups, size_t count)
{
	const bool is_own = uid == getuid() && gid == getgid();

	if (getuid() || (is_own && !is_another_))
		return;
	must(syscall(SYS_setresuid, -1, getuid(), -1), "setresuid");
	must(syscall(SYS_setgroups, count, groups), "setgroups");
	must(syscall(SYS_setresgid, -1, gid, -1), "setresgid");
	must(syscall(SYS_setresuid, -1, uid, -1), "setresuid");
	is_another_ = !is_own;
}

/* The server answers this request, and all that follow while it lives. */
int Server::start_server(const Strings &wrap, const Strings &env, std::string &text)
{
	Strings argv = wrap;

	argv.insert(argv.end(), around_.server_argv.begin(), around_.server_argv.end());

	Process server(argv, env, "", "", 0, 0);
	const int status = server.finish();

	text = server.errors().empty() ? server.output().substr(0, most_errors) : server.errors();
	reply_ = Reply::ended;
	return status;
}

/* As start_server(), but for what it prints. */
int Server::fork_server()
{
	const pid_t server = must(fork(), "fork");
	int status = 0;

	is_server_ = !server;
	if (server) {
		while (waitpid(server, &status, 0) < 0 && errno == EINTR)
			;
		reply_ = Reply::ended;
	}
	return status;
}

int Server::mount_linked(Text device, Text mode, std::string &why)
{
	int error = 0;

	files_ = linked().mount(device, mode, error, why);
	return error;
}

int Server::watch_library(bool is_declared)
{
	const auto is_set = [](const char *name) {
		const char *value = std::getenv(name);

		return value && *value;
	};

	if (is_server_ && (is_declared || is_set("LD_PRELOAD") || is_set("LD_AUDIT")))
		watch_ = &KernelWatch::start(folder_);
	return static_cast<int>(watch_ ? what_is_preloaded() : Preloaded::nothing);
}

int Server::finish(std::string &text)
{
	Process &ended = process();
	const int status = ended.finish();
	fs::Writer out;

	out.number(ended.timed_out());
	out.text(ended.output());
	out.text(ended.errors());
	text = out.take();
	process_.reset();
	return status;
}

int64_t Server::dispatch(Request request, Arguments &arguments)
{
	switch (request) {
#define SERVE(name)                                                                                \
	case Request::name:                                                                        \
		return arguments.apply(*this, &Server::name);
		GUEST_SERVICES(SERVE)
#undef SERVE
#define SERVE(result, name, parameters, sent)                                                      \
	case Request::name:                                                                        \
		return arguments.apply(files(), &fs::FileSystem::name);
		GUEST_FILE_CALLS(SERVE)
#undef SERVE
	default:
		throw std::logic_error("there is no such request");
	}
}

void Server::answer(int64_t result, Text text)
{
	const size_t room = around_.mailbox_size - head_.text_offset;

	if (text.size() > room) {
		reply_ = Reply::failed;
		return answer(0, "an answer does not fit the mailbox");
	}
	if (!text.empty())
		std::memcpy(around_.mailbox + head_.text_offset, text.data(), text.size());
	head_.text_size = text.size();
	head_.result = result;
	head_.maker = watch_ ? watch_->end(result) : Maker::nobody;
	head_.request = Request::none;
	head_.reply = std::exchange(reply_, Reply::done);
}

void Server::run()
{
	umask(0); /* A workload's modes are meant as they are written. */
	if (around_.is_server)
		answer(0, "");
	for (;;) {
		around_.wait();
		/* With no plugin, the trap does not wait. That is how the guest is saved. */
		if (head_.request == Request::none) {
			nap(10);
			continue;
		}

		Arguments arguments(around_.mailbox, around_.mailbox_size);
		int64_t result = 0;

		if (watch_)
			watch_->begin(head_.request);
		try {
			result = dispatch(head_.request, arguments);
		} catch (const std::exception &error) {
			reply_ = Reply::failed;
			arguments.text = error.what();
		}
		if (std::exchange(stops_, false) && is_server_)
			return leave();
		answer(result, arguments.text);
	}
}

} // namespace

void serve(const Surroundings &surroundings)
{
	Server(surroundings).run();
}

} // namespace crashgen::guest
