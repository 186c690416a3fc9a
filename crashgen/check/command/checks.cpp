// SPDX-License-Identifier: MIT
#include "check/command/checks.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>

#include "check/command/copy.h"
#include "support/json.h"

namespace crashgen::external {
namespace {

/* setenv() would keep every value that it was ever given. */
void set_variable(const std::string &name, std::string_view value)
{
	static std::map<std::string, std::string> entries;

	unsetenv(name.c_str());
	entries[name] = name + "=" + std::string(value);
	must(putenv(entries[name].data()), "putenv");
}

/* A checker that was written for pmreorder expects these of @lines, with bars between them. */
std::string as_for_pmreorder(std::string_view lines)
{
	std::string joined;

	while (!lines.empty()) {
		std::string_view marker = lines.substr(0, lines.find('\n'));
		std::string_view suffix = marker.substr(std::min(marker.rfind('.'), marker.size()));

		if (suffix == ".BEGIN" || suffix == ".END")
			joined.append(joined.empty() ? "" : "|").append(marker);
		lines.remove_prefix(std::min(marker.size() + 1, lines.size()));
	}
	return joined;
}

} // namespace

volatile std::sig_atomic_t interrupted = 0;

/* The stored lines of its next image lie in memory that it shares with this process. */
struct Checks::Slot {
	explicit Slot(Checks &checks)
		: lines(checks.pool_.stored_lines().size() * line_size + 1, PROT_READ | PROT_WRITE,
			MAP_SHARED | MAP_ANONYMOUS),
		  child([&](Channel &channel) { return checks.serve(channel, lines.data()); })
	{
	}

	Mapping lines;
	Child child;
	Check *running = nullptr;
};

Checks::Checks(Pool &pool, const Trace &trace, CheckOptions options)
	: pool_(pool), options_(std::move(options))
{
	for (const Event &event : trace.events) {
		if (event.kind != Kind::marker)
			continue;
		for (char byte : trace.text(event))
			marker_text_.push_back(byte && byte != '\n' ? byte : ' ');
		marker_text_.push_back('\n');
	}
	for (std::string_view rest = marker_text_; !rest.empty();) {
		markers_.push_back(rest.substr(0, rest.find('\n')));
		rest.remove_prefix(markers_.back().size() + 1);
	}
}

Checks::~Checks() = default;

Checks::Check *Checks::find(const Question &question)
{
	auto entry = checks_.find(question);

	return entry == checks_.end() ? nullptr : &entry->second;
}

Checks::Check &Checks::start(const Question &question)
{
	if (Check *known = find(question))
		return *known;
	make_room();

	Slot *idle = idle_slot();
	Slot &slot = idle ? *idle : *slots_.emplace_back(std::make_unique<Slot>(*this));
	uint8_t *to = slot.lines.data();
	for (uint64_t line : pool_.stored_lines()) {
		std::memcpy(to, pool_.data() + line, line_size);
		to += line_size;
	}
	slot.running = &checks_[question];
	slot.child.channel().send(std::to_string(question.markers));
	return *slot.running;
}

const Ending &Checks::finish(const Check &check)
{
	while (!check.ending)
		collect();
	return *check.ending;
}

void Checks::make_room()
{
	while (slots_.size() == options_.jobs && !idle_slot())
		collect();
}

Checks::Slot *Checks::idle_slot()
{
	for (const auto &slot : slots_)
		if (!slot->running)
			return slot.get();
	return nullptr;
}

/* Takes the answers that have come, after a short wait if there are none. */
void Checks::collect()
{
	std::vector<pollfd> watched;

	if (interrupted)
		throw Interrupted();
	watched.reserve(slots_.size());
	for (const auto &slot : slots_)
		watched.push_back({slot->running ? slot->child.channel().input() : -1, POLLIN, 0});
	poll(watched.data(), watched.size(), 200);
	for (size_t i = 0; i < slots_.size(); i++) {
		if (!watched[i].revents)
			continue;

		std::optional<std::string> line = slots_[i]->child.channel().receive();
		if (!line)
			throw std::runtime_error("the process that runs the checker was killed");

		const json::Fields fields = json::parse(*line);
		auto text = [&](const char *key) { return std::get<std::string>(fields.at(key)); };
		if (fields.count("error"))
			throw std::runtime_error(text("error"));
		if (fields.count("use")) {
			auto number = [&](const char *key) {
				return std::get<uint64_t>(fields.at(key));
			};

			habits_.use = std::max(habits_.use, static_cast<Use>(number("use")));
			habits_.instead += text("instead");
			habits_.opens_pool |= number("opens_pool") != 0;
			habits_.fills_pool |= number("fills_pool") != 0;
			habits_.take_turns |= number("take_turns") != 0;
		}
		/* They would overwrite each other's images there. */
		if (habits_.take_turns)
			options_.jobs = 1;
		std::exchange(slots_[i]->running, nullptr)->ending =
			&*endings_.insert({text("rule"), text("found"), text("output")}).first;
	}
}

/* A slot's process. It outlives its parent just long enough to kill the checker. */
int Checks::serve(Channel &channel, const uint8_t *lines)
try {
	prctl(PR_SET_PDEATHSIG, 0);
	for (int number : {SIGINT, SIGTERM, SIGHUP, SIGIO})
		(void)std::signal(number, SIG_IGN);

	const Shell shell(channel.input());
	PrivateCopy copy(pool_, options_.scratch, options_.name);
	std::string pool = slots_.empty() ? options_.watched : "";
	std::optional<Watch> watch;

	/* Checks are watched until one has read its copy, which is nearly always the first. */
	if (!options_.watched.empty() && habits_.use != Use::read)
		watch.emplace();
	while (std::optional<std::string> markers = channel.receive()) {
		json::Object reply;

		copy.become(lines);
		export_markers(std::stoull(*markers), copy.path() + ".markers");
		set_variable("CTFS_IMAGE", copy.path());
		if (watch)
			watch->begin(copy.path(), std::exchange(pool, ""), pool_.size());

		std::optional<Ending> ending =
			shell.run(replace_all(options_.command, "{}", shell_word(copy.path())),
				  options_.timeout);
		if (!ending)
			break;
		/* A result must not depend on which copy a state was given. */
		ending->output = replace_all(ending->output, copy.path(), "{}");
		if (watch) {
			const Habits habits = watch->end();

			reply.number("use", static_cast<uint64_t>(habits.use))
				.text("instead", habits.instead)
				.number("opens_pool", habits.opens_pool)
				.number("fills_pool", habits.fills_pool)
				.number("take_turns", habits.take_turns);
			if (habits.use == Use::read)
				watch.reset();
		}
		channel.send(reply.text("rule", ending->rule)
				     .text("found", ending->found)
				     .text("output", ending->output)
				     .str());
	}
	return EXIT_SUCCESS;
} catch (const std::exception &error) {
	channel.send(json::Object().text("error", error.what()).str());
	return EXIT_FAILURE;
}

void Checks::export_markers(size_t count, const std::string &path) const
{
	std::string_view text = marker_text_;
	Descriptor file(must(open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600),
			     "cannot create " + path));

	text = text.substr(0, count < markers_.size() ? markers_[count].data() - text.data()
						      : text.size());
	write_at(file.get(), text.data(), text.size(), 0, path);
	if (text.size() > max_marker_variable)
		text.remove_prefix(text.find('\n', text.size() - max_marker_variable - 1) + 1);
	text.remove_suffix(!text.empty());

	set_variable("CTFS_MARKERS", text);
	set_variable("CTFS_LAST_MARKER", count ? markers_[count - 1] : "");
	set_variable("CTFS_MARKER_COUNT", std::to_string(count));
	set_variable("CTFS_MARKERS_FILE", path);
	set_variable("PMREORDER_MARKERS", as_for_pmreorder(text));
}

} // namespace crashgen::external
