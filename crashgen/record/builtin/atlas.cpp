// SPDX-License-Identifier: MIT
#include "record/builtin/atlas.h"

#include <sys/mman.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <set>

#include "support/child.h"

namespace crashgen {
namespace {

constexpr size_t atlas_text_size = 512;
constexpr size_t max_fences_looked_at = 32;
constexpr int atlas_sure = 3;

/* An image that only moves forwards through a trace, and is the child's own. */
class Playback {
public:
	Playback(const LibraryAtlas::Functions &functions, const Image &first, const Trace &trace)
		: functions_(functions), trace_(trace), size_(first.size()),
		  image_(private_memory(size_))
	{
		constexpr uint64_t step = 4096;

		/* Most of an image is poison, which means no more to an atlas than zeros do. */
		for (uint64_t at = 0; at < size_; at += step) {
			const uint8_t *bytes = first.data() + at;
			const size_t length = std::min(step, size_ - at);

			if (bytes[0] != poison || std::memcmp(bytes, bytes + 1, length - 1) != 0)
				std::memcpy(image_.data() + at, bytes, length);
		}
	}

	/* The atlas of the image after @events events. It lasts until the next is read. */
	const void *atlas_after(size_t events)
	{
		for (; done_ < events; done_++)
			if (const Event &event = trace_.events[done_]; is_store(event.kind))
				std::memcpy(image_.data() + event.offset, trace_.data(event),
					    event.length);
		atlas_.emplace(functions_.size(size_), PROT_READ | PROT_WRITE, private_flags);
		functions_.read(atlas_->data(), image_.data(), size_);
		return atlas_->data();
	}

private:
	static constexpr int private_flags = MAP_PRIVATE | MAP_ANONYMOUS;

	static Mapping private_memory(size_t size)
	{
		return {size, PROT_READ | PROT_WRITE, private_flags};
	}

	const LibraryAtlas::Functions &functions_;
	const Trace &trace_;
	uint64_t size_;
	Mapping image_;
	std::optional<Mapping> atlas_;
	size_t done_ = 0;
};

/* The search for one name. A moment is a number of events. */
struct NameSearch {
	Loss part;
	size_t call_start = 0;
	std::set<size_t> moments{};
	BytesName best{}, before_call{};
	int certainty = -1, certainty_before = -1;
	bool was_free = false;

	NameSearch(const Trace &trace, const Loss &of) : part(of)
	{
		const auto ends_call = [&](size_t i) {
			return is_marker(trace.events[i].kind) &&
			       trace.events[i].thread == trace.events[part.store].thread;
		};
		size_t end = part.store + 1;

		for (call_start = part.store; call_start && !ends_call(call_start);)
			call_start--;
		moments = {call_start, end};
		for (; end < trace.events.size() && !ends_call(end); end++)
			if (!has_payload(trace.events[end].kind) &&
			    !is_flush(trace.events[end].kind) &&
			    moments.size() < max_fences_looked_at)
				moments.insert(end);
		moments.insert(end);
	}

	bool wants(size_t moment) const { return certainty < atlas_sure && moments.count(moment); }

	void offer(size_t moment, BytesName name, int how_certain)
	{
		if (moment <= part.store) {
			before_call = std::move(name);
			certainty_before = how_certain;
			return;
		}
		was_free |= moment == part.store + 1U && !how_certain;
		if (how_certain > certainty) {
			best = std::move(name);
			certainty = how_certain;
		}
	}

	/* What a free page once held says nothing of a store to it. */
	BytesName result() const
	{
		if (!was_free && certainty_before > certainty)
			return before_call;
		return best;
	}
};

std::string single_line(const char *text, size_t most)
{
	std::string line(text, strnlen(text, most));

	std::replace(line.begin(), line.end(), '\n', ' ');
	return line;
}

/* Processor time, so that a busy machine gives the same names. */
void limit_time(uint64_t image_size)
{
	const itimerval limit = {{0, 0}, {static_cast<time_t>(3 + (image_size >> 25)), 0}};
	sigset_t none;

	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, nullptr);
	for (int number : {SIGPROF, SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP})
		(void)std::signal(number, SIG_DFL);
	setitimer(ITIMER_PROF, &limit, nullptr);
}

} // namespace

std::unique_ptr<LibraryAtlas> LibraryAtlas::of(const Library &library)
try {
	Functions functions{};
	const auto find = [&](auto *&function, const char *name) {
		function = library.function<std::remove_reference_t<decltype(*function)>>(name);
	};

	find(functions.size, "atlas_size");
	find(functions.read, "atlas_read");
	find(functions.name, "atlas_name");
	find(functions.step, "atlas_step");
	find(functions.next_step, "atlas_next_step");
	return std::make_unique<LibraryAtlas>(functions);
} catch (const BadInput &) {
	return nullptr;
}

LibraryAtlas::Lines LibraryAtlas::ask(uint64_t image_size, const std::function<Lines()> &work)
try {
	Lines lines;

	if (loops_)
		return lines;

	Child child([&](Channel &channel) -> int {
		limit_time(image_size);
		for (const std::string &line : work())
			channel.send("=" + line);
		_exit(EXIT_SUCCESS); /* The parent's destructors and buffers are not ours to run. */
	});
	while (const std::optional<std::string> line = child.channel().receive())
		lines.push_back(line->substr(std::min<size_t>(line->size(), 1)));

	const int status = child.finish();

	loops_ = WIFSIGNALED(status) && WTERMSIG(status) == SIGPROF;
	return status ? Lines() : lines;
} catch (const std::exception &) {
	return {};
}

std::vector<BytesName> LibraryAtlas::names(const Image &first, const Trace &trace,
					   const std::vector<Loss> &parts)
{
	const auto work = [&] {
		Playback playback(functions_, first, trace);
		std::vector<NameSearch> searches;
		std::set<size_t> moments;
		Lines lines;

		for (const Loss &part : parts) {
			const NameSearch &search = searches.emplace_back(trace, part);

			moments.insert(search.moments.begin(), search.moments.end());
		}
		for (size_t moment : moments) {
			const void *atlas = nullptr;

			for (NameSearch &search : searches) {
				char text[atlas_text_size] = "";
				int radix = 0;

				if (!search.wants(moment))
					continue;
				atlas = atlas ? atlas : playback.atlas_after(moment);

				const int certainty = functions_.name(atlas, search.part.offset,
								      search.part.length, text,
								      sizeof(text), &radix);

				search.offer(moment, {single_line(text, sizeof(text)), radix},
					     certainty);
			}
		}
		for (const NameSearch &search : searches) {
			lines.push_back(search.result().text);
			lines.push_back(std::to_string(search.result().radix));
		}
		return lines;
	};
	const Lines lines = parts.empty() ? Lines() : ask(first.size(), work);
	std::vector<BytesName> names;

	for (size_t i = 0; i + 1 < lines.size(); i += 2)
		names.push_back({lines[i],
				 static_cast<int>(std::strtol(lines[i + 1].c_str(), nullptr, 10))});
	return names;
}

std::optional<Chore> LibraryAtlas::chore(const Image &crashed, const Trace &recovery)
{
	const Lines lines = ask(crashed.size(), [&] {
		Playback playback(functions_, crashed, recovery);
		char text[atlas_text_size] = "";
		const char *function = nullptr;
		const int index = functions_.next_step(playback.atlas_after(recovery.events.size()),
						       text, sizeof(text));

		if (index < 0 || !functions_.step(index, &function))
			return Lines();
		return Lines{single_line(function, sizeof(text)), single_line(text, sizeof(text))};
	});

	return lines.size() == 2 ? std::optional(Chore{lines[0], lines[1]}) : std::nullopt;
}

std::string LibraryAtlas::step(const std::string &function)
{
	const auto list = [&] {
		Lines lines;

		for (unsigned int i = 0; i < 1000; i++) {
			const char *name = nullptr;
			const char *does = functions_.step(i, &name);

			if (!does)
				break;
			lines.push_back(single_line(name, atlas_text_size));
			lines.push_back(single_line(does, atlas_text_size));
		}
		return lines;
	};

	if (!steps_) {
		const Lines lines = ask(0, list);

		steps_.emplace();
		for (size_t i = 0; i + 1 < lines.size(); i += 2)
			steps_->emplace(lines[i], lines[i + 1]);
	}

	const auto step = steps_->find(function);

	return step == steps_->end() ? "" : step->second;
}

} // namespace crashgen
