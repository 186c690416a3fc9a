// SPDX-License-Identifier: MIT
#include "workload.h"

#include <charconv>
#include <map>
#include <sstream>

namespace crashgen::fs {
namespace {

constexpr int64_t max_repeats = 16;
constexpr int64_t max_offset = 4LL << 30, max_length = 64LL << 20;
constexpr int64_t time_now = -1, time_omit = -2, max_time = (1LL << 31) * nanoseconds - 1;

[[noreturn]] void reject(const std::string &what)
{
	throw BadInput("the workload is not in canonical form: " + what.substr(0, 200));
}

int64_t parse_number(std::string_view word, int base = 10)
{
	int64_t value = 0;
	const auto [end, error] =
		std::from_chars(word.data(), word.data() + word.size(), value, base);

	if (error != std::errc() || end != word.data() + word.size())
		reject(std::string(word));
	return value;
}

std::string parse_text(const std::string &word)
{
	std::string text;

	if (word.empty() || word[0] != ':')
		reject(word);
	for (size_t i = 1; i < word.size(); i++) {
		if (word[i] != '%') {
			text += word[i];
			continue;
		}
		text += static_cast<char>(parse_number(word.substr(i + 1, 2), 16));
		i += 2;
	}
	if (text.find('\0') != std::string::npos)
		reject(word);
	return text;
}

Call parse_call(const std::string &line)
{
	std::istringstream words(line);
	std::string word;
	Call call;

	if (!(words >> call.section >> call.thread >> word >> call.op) ||
	    call.thread >= thread_count || !call.section != !call.thread)
		reject(line);
	call.text = parse_text(word);
	if (const size_t colon = call.op.find(':'); colon != std::string::npos) {
		static const std::map<std::string, Cut> cuts = {
			{"die", Cut::die}, {"die-last", Cut::die_last}, {"crash", Cut::crash}};
		const auto cut = cuts.find(call.op.substr(0, colon));

		if (cut == cuts.end())
			reject(line);
		call.cut = cut->second;
		call.op.erase(0, colon + 1);
	}
	while (words >> word) {
		if (word[0] == ':')
			call.arguments.emplace_back(parse_text(word));
		else
			call.arguments.emplace_back(parse_number(word));
	}
	return call;
}

/* A row of calls.txt, which says what the columns mean. */
struct Form {
	std::string where, step, opens;
	std::vector<std::string> kinds;
};

std::map<std::string, Form> read_forms()
{
	std::istringstream lines(
#include "calls.inc"
	);
	std::map<std::string, Form> forms;

	for (std::string line, word; std::getline(lines, line);) {
		std::istringstream words(line);

		if (!(words >> word) || word[0] == '#')
			continue;

		Form &form = forms[word];

		words >> form.where >> form.step >> form.opens;
		while (words >> word)
			form.kinds.push_back(
				word.substr(0, word.find('=')).substr(word.find(':') + 1));
	}
	return forms;
}

const Form &form_of(const Call &call)
{
	static const std::map<std::string, Form> forms = read_forms();
	const auto form = forms.find(call.op);

	if (form == forms.end())
		reject("unknown call " + call.op);
	return form->second;
}

int open_flags(const std::string &names)
{
	static const std::map<std::string, int> bits = {
		{"rdonly", O_RDONLY}, {"wronly", O_WRONLY}, {"append", O_APPEND},
		{"creat", O_CREAT},   {"excl", O_EXCL},
	};
	std::istringstream list(names);
	int flags = 0;

	for (std::string name; std::getline(list, name, ',');)
		flags |= bits.at(name);
	return flags;
}

void take_pieces(const std::string &lengths, Step &step)
{
	std::istringstream list(lengths);

	for (std::string word; std::getline(list, word, ',');) {
		const int64_t length = parse_number(word);

		if (length < 0 || length > max_length - step.length)
			reject(lengths);
		step.length += step.pieces.emplace_back(length);
	}
	if (step.pieces.empty() || step.pieces.size() > most_pieces)
		reject(lengths);
}

struct StepMaker {
	ExplicitTimes &times;
	std::map<std::string, int> slots{};

	std::vector<Step> steps_of(const Call &call, const Form &form);
	void take(const Call &call, size_t index, const std::string &kind, Step &step);
	int slot_of(const std::string &name);
	int directory_slot(const std::string &name)
	{
		return name == "/" ? root_slot : slot_of(name);
	}
	timespec time_of(int64_t value);
};

int StepMaker::slot_of(const std::string &name)
{
	const int slot = slots.emplace(name, thread_count + slots.size()).first->second;

	if (slot >= slot_count)
		reject("too many descriptors");
	return slot;
}

timespec StepMaker::time_of(int64_t value)
{
	if (value < 0)
		return {0, value == time_now ? UTIME_NOW : UTIME_OMIT};
	times.insert(value);
	return {value / nanoseconds, value % nanoseconds};
}

void StepMaker::take(const Call &call, size_t index, const std::string &kind, Step &step)
{
	const auto number = [&](int64_t low, int64_t high) {
		return call.number_at(index, low, high);
	};

	if (kind == "path") {
		step.path = call.text_at(index);
	} else if (kind == "other") {
		step.other = call.text_at(index);
	} else if (kind == "fd") {
		step.slot = slot_of(call.text_at(index));
	} else if (kind == "file") {
		step.dir = slot_of(call.text_at(index));
		step.on_dir = true;
	} else if (kind == "dir") {
		step.dir = directory_slot(call.text_at(index));
	} else if (kind == "other-dir") {
		step.other_dir = directory_slot(call.text_at(index));
	} else if (kind == "pieces") {
		take_pieces(call.text_at(index), step);
	} else if (kind == "limit") {
		step.offset = number(-1, max_offset);
	} else if (kind.find("-flags") != std::string::npos) {
		step.flags = static_cast<int>(number(0, INT16_MAX));
	} else if (kind == "access") {
		step.mode = number(0, 7);
	} else if (kind == "offset" || kind == "distance") {
		step.offset = number(kind == "offset" ? 0 : -max_offset, max_offset);
	} else if (kind == "length") {
		step.length = number(0, max_length);
	} else if (kind == "flags" || kind == "whence" || kind == "allocation") {
		step.flags = static_cast<int>(number(0, INT32_MAX));
		if (step.flags & ~((O_PATH - 1) | O_PATH | O_TMPFILE))
			reject(call.text);
	} else if (kind == "mounting" || kind == "slots") {
		step.flags = static_cast<int>(number(0, UINT8_MAX));
	} else if (kind == "mode") {
		step.mode = number(0, 07777);
	} else if (kind == "uid") {
		step.uid = number(-1, INT32_MAX);
	} else if (kind == "gid") {
		step.gid = number(-1, INT32_MAX);
	} else if (kind == "atime" || kind == "mtime") {
		step.times[kind == "mtime"] = time_of(number(time_omit, max_time));
	} else {
		throw std::logic_error("calls.txt has an unknown kind, " + kind);
	}
}

std::vector<Step> StepMaker::steps_of(const Call &call, const Form &form)
{
	int64_t repeats = 1;
	Step step;

	if (form.step == "-" || form.step == "raw")
		return {};
	step.op = op_named(form.step);
	step.slot = static_cast<int>(call.thread);
	step.mode = 0644;
	for (size_t i = 0; i < form.kinds.size(); i++) {
		if (form.kinds[i] == "repeats")
			repeats = call.number_at(i, 1, max_repeats);
		else
			take(call, i, form.kinds[i], step);
	}
	if (form.opens == "-") {
		std::vector<Step> steps(repeats, step);

		for (size_t i = 1; i < steps.size(); i++)
			steps[i].offset = steps[i - 1].offset + step.length;
		return steps;
	}

	Step open = step;

	open.op = Op::open;
	open.flags = open_flags(form.opens);
	if (step.op == Op::close) {
		open.then_close = true;
		return {open};
	}
	step.then_close = true;
	return {open, step};
}

bool is_in_place(const Call &call, const Form &form)
{
	if (call.cut != Cut::none && (call.thread || form.where != "any" || form.step == "raw" ||
				      form.step == "-" || (call.cut == Cut::crash && call.number)))
		return false;
	if (call.thread)
		return call.number && form.where == "any";
	return !call.number || form.where != "setup";
}

/* The oracle cannot follow bytes that wait for a sync as they move, so a shift syncs them first. */
void sync_before_shifts(Call &call)
{
	if (call.steps.empty() || !call.steps.back().shifts())
		return;

	Step sync;

	sync.op = Op::fsync;
	sync.slot = call.steps.back().slot;
	call.steps.insert(call.steps.end() - 1, sync);
}

} // namespace

int64_t Call::number_at(size_t index, int64_t low, int64_t high) const
{
	const int64_t *value =
		index < arguments.size() ? std::get_if<int64_t>(&arguments[index]) : nullptr;

	if (!value || *value < low || *value > high)
		reject(text);
	return *value;
}

const std::string &Call::text_at(size_t index) const
{
	const std::string *value =
		index < arguments.size() ? std::get_if<std::string>(&arguments[index]) : nullptr;

	if (!value)
		reject(text);
	return *value;
}

Workload Workload::parse(const std::string &text)
{
	const std::string header = "workload 1 ";
	std::istringstream lines(text);
	std::string line;
	Workload workload;
	StepMaker maker{workload.times};
	uint32_t next = 0;

	if (!std::getline(lines, line) || line.rfind(header, 0) != 0)
		reject(line);
	workload.text = text;
	workload.image_size = parse_number(line.substr(header.size()));
	if (workload.image_size < 1U << 20 || workload.image_size > 1U << 30 ||
	    workload.image_size % page_size)
		reject(line);
	while (std::getline(lines, line)) {
		if (line == "---" && !next) {
			next = 1;
			continue;
		}

		Call parsed = parse_call(line);

		if (parsed.op == "user") {
			if (next || !workload.calls.empty())
				reject(line);
			workload.user = User::ordinary;
			continue;
		}

		Call &call = workload.calls.emplace_back(std::move(parsed));
		const Form &form = form_of(call);

		call.number = next ? next++ : 0;
		if (workload.calls.size() == 1)
			workload.is_raw = form.step == "raw";
		if (workload.is_raw != (form.step == "raw") || !is_in_place(call, form))
			reject(line);
		call.steps = maker.steps_of(call, form);
		if (workload.leaves_unsynced)
			sync_before_shifts(call);
		for (Step &step : call.steps) {
			workload.keeps_pages |= step.keeps();
			workload.leaves_unsynced |=
				step.op == Op::store || call.cut == Cut::die_last;
			if (step.op == Op::mkfs)
				workload.log_slots = step.flags;
			if (!step.has_data())
				continue;
			step.pattern = workload.writers.size() % pattern_count;
			workload.writers.push_back(call.text);
		}
	}
	if (next < 2)
		reject("it has no call to crash");
	return workload;
}

void Workload::move_to_a_peer()
{
	runs_on_a_peer = true;
	/* It may keep only the whole seconds of a time, and those must not pass for the clock's. */
	for (const int64_t time : ExplicitTimes(times))
		times.insert(time - time % nanoseconds);
}

bool Workload::may_be_blank(const Moment &moment) const
{
	const size_t setup = calls.size() - calls.back().number;

	if (moment.markers.empty())
		return !setup && starts_blank();
	return !moment.running.empty() && calls.at(setup + moment.running[0] - 1).op == "mkfs";
}

BadInput no_room_for(const Call &call)
{
	return BadInput{
		"the set-up does not fit the image: `" + call.text +
		"` gives ENOSPC. Ask for a larger `image`, or put the call before any `fill`"};
}

} // namespace crashgen::fs
