// SPDX-License-Identifier: MIT
#include "check/recorded/transcript.h"

#include <cstring>

#include "engine/trace/idle_fences.h"
#include "record/assembler/journal_trace.h"
#include "support/files.h"

namespace crashgen::recorded {
namespace {

/* Microseconds: a fork and its end, and how many blocks of code run in one. */
constexpr uint64_t work_of_a_fork = 3000;
constexpr uint64_t blocks_in_a_microsecond = 50;

void add_accesses(std::vector<Access> &accesses, uint64_t offset, uint64_t length, bool is_store)
{
	for (const uint64_t end = offset + length; offset < end; offset += Access::longest_far) {
		const uint64_t part = std::min(end - offset, Access::longest_far);

		accesses.push_back(is_store ? Access::store(offset, part)
					    : Access::load(offset, part));
	}
}

/* Returns, for each access, where the journal ended when it was made. */
std::vector<uint64_t> take_accesses(const rec_desk &desk, const Layout &layout,
				    std::vector<Access> &accesses)
{
	std::vector<uint64_t> times;

	/* Any call about a file can tell whether it exists, and its size. */
	add_accesses(accesses, layout.table, layout.size - layout.table, false);
	times.resize(accesses.size());
	for (uint32_t i = 0; i < std::min(desk.check.accesses, REC_MAX_ACCESSES); i++) {
		const rec_access &access = desk.accesses[i];
		const uint64_t at = rec_within_file(access.offset);

		/* Past these, the bytes are the checker's own. */
		if (rec_file_at(access.offset) >= layout.entries.size())
			continue;

		const ImageEntry &entry = layout.entries[rec_file_at(access.offset)];
		if (at < entry.room)
			add_accesses(accesses, entry.offset + at,
				     std::min<uint64_t>(access.length, entry.room - at),
				     access.is_store);
		times.resize(accesses.size(), access.journal_end);
	}
	return times;
}

class Parcel {
public:
	explicit Parcel(int file) : file_(file) {}

	template <typename Plain>
	void put(const Plain *items, uint64_t count)
	{
		bytes_.append(reinterpret_cast<const char *>(&count), sizeof(count));
		bytes_.append(reinterpret_cast<const char *>(items), count * sizeof(Plain));
	}

	template <typename Items>
	void put(const Items &items)
	{
		put(items.data(), items.size());
	}

	void send() const { write_at(file_, bytes_.data(), bytes_.size(), 0, "a transcript"); }

	template <typename Items>
	Items get()
	{
		uint64_t count = 0;

		take(&count, sizeof(count));

		Items items;
		items.resize(count);
		take(items.data(), count * sizeof(items[0]));
		return items;
	}

private:
	void take(void *to, size_t length)
	{
		at_ += must(pread(file_, to, length, at_), "cannot read a transcript");
	}

	int file_;
	off_t at_ = 0;
	std::string bytes_;
};

} // namespace

Transcript Transcript::of(const Server &server, const Layout &layout, bool with_recovery)
{
	const rec_desk &desk = server.desk();
	const uint8_t *journal = server.journal();
	Transcript made;

	made.facts = {desk.check.opened_image != 0, !desk.check.blindness,
		      !server.may_have_read_markers(), desk.check.blocks};

	std::vector<uint64_t> times;
	if (made.facts.accesses_known)
		times = take_accesses(desk, layout, made.accesses);
	if (!with_recovery)
		return made;

	JournalHooks hooks;
	hooks.number = [&](std::string_view bytes) {
		made.stacks.emplace_back(bytes);
		return Origin{static_cast<uint32_t>(made.stacks.size() - 1)};
	};
	JournalTrace done = trace_of(journal, REC_JOURNAL_LIMIT, layout, hooks);
	if (done.problem) {
		made.lose_recovery(done.problem->type == JournalProblem::Type::broken
					   ? done.problem->what()
					   : std::string("it ") + done.problem->what());
		return made;
	}

	IdleFences fences;
	bool recovers = true;
	for (size_t i = 0; i < done.trace.events.size(); i++) {
		const Event &event = done.trace.events[i];
		const uint64_t place =
			i < done.made_by.size()
				? reinterpret_cast<const uint8_t *>(done.made_by[i]) - journal
				: UINT64_MAX;

		recovers &= event.kind != Kind::marker || done.trace.text(event) != end_of_recovery;
		if (event.kind == Kind::marker || fences.is_idle(event))
			continue;
		made.stores.add(event, done.trace.data(event));
		made.accesses_before.push_back(std::upper_bound(times.begin(), times.end(), place) -
					       times.begin());
		made.recovery_ends += recovers;
	}
	made.accesses_before.push_back(times.size());
	/* All counts as read before the first event, whichever load another check has it at. */
	if (!made.facts.accesses_known)
		made.accesses_before.assign(made.accesses_before.size(), UINT32_MAX);
	return made;
}

void Transcript::lose_recovery(std::string reason)
{
	unseen = std::move(reason);
	stores = {};
	recovery_ends = 0;
	accesses_before.clear();
	stacks.clear();
}

void Transcript::write(int file) const
{
	Parcel parcel(file);

	parcel.put(&facts, 1);
	parcel.put(accesses);
	parcel.put(stores.events.data(), recovery_ends);
	parcel.put(stores.payloads.data(), recovery_ends < stores.events.size()
						   ? stores.events[recovery_ends].payload
						   : stores.payloads.size());
	parcel.put(accesses_before.data(), recovery_ends ? recovery_ends + 1 : 0);
	parcel.put(unseen);
	for (const std::string &stack : stacks)
		parcel.put("+" + stack);
	parcel.put(std::string());
	parcel.send();
}

Transcript Transcript::read(int file)
{
	Parcel parcel(file);
	Transcript got;

	got.facts = parcel.get<std::vector<Facts>>().at(0);
	got.accesses = parcel.get<std::vector<Access>>();
	got.stores.events = parcel.get<std::vector<Event>>();
	got.stores.payloads = parcel.get<std::vector<uint8_t>>();
	got.recovery_ends = got.stores.events.size();
	got.accesses_before = parcel.get<std::vector<uint32_t>>();
	got.unseen = parcel.get<std::string>();
	for (std::string stack; !(stack = parcel.get<std::string>()).empty();)
		got.stacks.push_back(stack.substr(1));
	return got;
}

void Transcript::fill(Outcome &outcome, CallStacks &legend)
{
	const uint64_t grain = 1000; /* so that the length of a path or a number changes nothing */
	std::vector<std::optional<Origin>> origins(stacks.size());

	for (Event &event : stores.events) {
		std::optional<Origin> &origin = origins.at(event.site);

		if (!origin)
			origin = legend.number(stacks[event.site]);
		event.site = origin->site;
		event.phase = origin->phase;
	}
	outcome.work = work_of_a_fork + facts.blocks / blocks_in_a_microsecond / grain * grain;
	outcome.accesses_known = facts.accesses_known;
	outcome.ignored_markers = facts.ignored_markers;
	outcome.accesses = std::move(accesses);
	outcome.recovery = std::move(stores);
	outcome.accesses_before = std::move(accesses_before);
}

} // namespace crashgen::recorded
