// SPDX-License-Identifier: MIT
#include "check/recorded/server.h"

#include <sys/socket.h>

#include <csignal>
#include <cstring>
#include <filesystem>

#include "record/assembler/journal_start.h"
#include "support/files.h"

namespace crashgen::recorded {
namespace {

using command::Shell;
using End = Attempt::End;

/* About as long as a fork takes. */
constexpr uint64_t blocks_worth_repeating = 300000;

/* Only its first @backed bytes are sure to have room, and a full disk shows as SIGBUS. */
Descriptor new_file(const std::string &path, uint64_t size, uint64_t backed)
{
	Descriptor file(must(open(path.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600),
			     "cannot create " + path));

	must(ftruncate(file.get(), static_cast<off_t>(size)), "cannot write " + path);
	errno = posix_fallocate(file.get(), 0, static_cast<off_t>(backed));
	must(-errno, "cannot write " + path);
	return file;
}

End end_of(Shell::Wait wait)
{
	return wait == Shell::Wait::cancelled ? End::cancelled : End::late;
}

} // namespace

Server::Server(Shell &shell, const Layout &layout, Options options)
	: shell_(shell), layout_(layout), options_(std::move(options)), capture_(options_.role),
	  folder_(new_folder(options_.scratch, "desk-")),
	  desk_memory_(sizeof(rec_desk), PROT_READ | PROT_WRITE, MAP_SHARED,
		       new_file(folder_ + "/desk", sizeof(rec_desk), offsetof(rec_desk, accesses))
			       .get()),
	  journal_(REC_JOURNAL_LIMIT, PROT_READ | PROT_WRITE, MAP_SHARED,
		   new_file(folder_ + "/journal", REC_HEADER_SIZE, REC_HEADER_SIZE).get()),
	  desk_(reinterpret_cast<rec_desk *>(desk_memory_.data())),
	  fixed_markers_(options_.has_markers && options_.command.expands_markers)
{
	const std::string name = std::filesystem::path(options_.copy).parent_path().filename();

	name.copy(desk_->folder, sizeof(desk_->folder) - 1);
	desk_->socket = command::passed_descriptor;
	desk_->has_markers = options_.has_markers;
}

Server::~Server()
{
	std::error_code ignored;

	try {
		stop();
	} catch (const std::exception &) { /* NOLINT(bugprone-empty-catch): nothing is left to do */
	}
	std::filesystem::remove_all(folder_, ignored);
}

void Server::stop()
{
	socket_ = Descriptor();
	shell_.end_resident();
	capture_.take();
}

End Server::start()
{
	const Launcher &launcher = options_.launcher;
	std::array<int, 2> ends{};
	std::string variables, words;
	int ready = 0;

	for (const std::string &entry : launcher.environment) {
		const size_t value = entry.find('=') + 1;

		variables +=
			entry.substr(0, value) + command::shell_word(entry.substr(value)) + " ";
	}
	for (const std::string &word : launcher.words)
		words += command::shell_word(word) + " ";
	words += command::shell_word("--journal=" + folder_ + "/journal") + " " +
		 command::shell_word("--desk=" + folder_ + "/desk") + " ";

	stop();
	desk_->now = desk_->first_marker_read = {};
	must(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()), "socketpair");
	socket_ = Descriptor(ends[0]);
	shell_.start_resident(variables + options_.command.through(words + "--"), capture_,
			      Descriptor(ends[1]).get());
	if (const auto wait = shell_.await(socket_.get(), capture_, options_.patience);
	    wait != Shell::Wait::over)
		return wait == Shell::Wait::late ? End::lost : End::cancelled;
	if (recv(socket_.get(), &ready, sizeof(ready), MSG_DONTWAIT) != sizeof(ready))
		return End::lost;
	capture_.take(); /* That was Valgrind: the checker is forked before it prints. */
	return End::finished;
}

End Server::start_before_markers()
{
	End end = start();
	const rec_progress read = desk_->first_marker_read;

	if (end != End::finished || fixed_markers_ || !read.programs)
		return end;
	if (!desk_->fork_call && read.calls && read.programs == desk_->now.programs &&
	    desk_->now.blocks - read.blocks < blocks_worth_repeating) {
		desk_->fork_call = read.calls;
		end = start();
	}
	fixed_markers_ = desk_->first_marker_read.programs;
	return end;
}

/* It kills the check if that does not end. */
End Server::await_status(int &status, double limit)
{
	Shell::Wait wait = shell_.await(socket_.get(), capture_, limit / 2);
	const uint32_t halfway = desk_->check.accesses;

	if (wait == Shell::Wait::late)
		wait = shell_.await(socket_.get(), capture_, limit / 2);

	const pid_t pid = desk_->check.pid;
	if (pid <= 0)
		return wait == Shell::Wait::over ? End::lost : end_of(wait);
	/* The server has not reaped it, so the number is still its own. */
	kill(pid, SIGKILL);
	kill(-pid, SIGKILL);
	if (recv(socket_.get(), &status, sizeof(status), MSG_WAITALL) != sizeof(status))
		return End::lost;
	if (desk_->check.blindness == REC_MADE_PROCESS)
		shell_.end_strays();
	if (wait == Shell::Wait::over)
		return desk_->check.finished || capture_.overflowed() ? End::finished : End::lost;
	return wait == Shell::Wait::late && halfway == desk_->check.accesses ? End::stuck
									     : end_of(wait);
}

Attempt Server::check(const command::Markers::Variables &markers, double limit)
{
	auto &header = *reinterpret_cast<rec_header *>(journal_.data());
	End end = End::finished;
	int status = 0;

	for (size_t i = 0; i < markers.size(); i++)
		desk_->markers[i][markers[i].copy(desk_->markers[i], REC_VARIABLE_ROOM - 1)] = 0;
	if (!socket_ || (fixed_markers_ && markers != started_with_)) {
		start_journal(header, layout_, options_.copy);
		started_with_ = markers;
		end = start_before_markers();
	}

	const command::Stopwatch watch;
	if (end == End::finished) {
		start_journal(header, layout_, options_.copy);
		desk_->check = {};
		desk_->renews_markers = options_.has_markers && !fixed_markers_;
		end = send(socket_.get(), "", 1, MSG_NOSIGNAL) == 1 ? await_status(status, limit)
								    : End::lost;
	}

	Attempt attempt{end, status, capture_.take(), watch.seconds()};
	if (desk_->renews_markers && desk_->check.read_first_environment) {
		fixed_markers_ = true;
		attempt.end = end == End::cancelled ? end : End::late;
		stop();
	} else if (end == End::lost || !desk_->check.pid)
		stop();
	return attempt;
}

} // namespace crashgen::recorded
