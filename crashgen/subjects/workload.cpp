// SPDX-License-Identifier: MIT
#include "workload.h"

#include "linux_fs.h"

#include <algorithm>
#include <charconv>
#include <cstring>
#include <map>
#include <sstream>

namespace crashgen::subjects {
namespace {

constexpr int64_t max_repeats = 16;
constexpr int64_t max_offset = 4LL << 30, max_length = 64LL << 20;
constexpr int64_t time_now = -1, time_omit = -2;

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
	while (words >> word) {
		if (word[0] == ':')
			call.arguments.emplace_back(parse_text(word));
		else
			call.arguments.emplace_back(parse_number(word));
	}
	return call;
}

/*
 * `arguments` has a letter for each: Path, other Name, Descriptor, Offset, Signed offset, Length,
 * Repeats, Flags or whence, Kind of fallocate, Mode, User, Group, Atime and mTime. A call with
 * `opens` opens its path so, and makes its step on that descriptor.
 */
struct Form {
	Op op;
	const char *arguments;
	int opens = -1;
};

const std::map<std::string, Form> &forms()
{
	static const std::map<std::string, Form> table = {
		{"mkdir", {Op::mkdir, "PM"}},
		{"rmdir", {Op::rmdir, "P"}},
		{"create", {Op::close, "PM", O_WRONLY | O_CREAT | O_EXCL}},
		{"unlink", {Op::unlink, "P"}},
		{"link", {Op::link, "PN"}},
		{"symlink", {Op::symlink, "NP"}},
		{"rename", {Op::rename, "PN"}},
		{"exchange", {Op::exchange, "PN"}},
		{"chmod", {Op::chmod, "PM"}},
		{"chown", {Op::chown, "PUG"}},
		{"utimens", {Op::utimens, "PAT"}},
		{"append", {Op::write, "PL", O_WRONLY | O_APPEND}},
		{"write", {Op::pwrite, "POL", O_WRONLY}},
		{"read", {Op::pread, "POL", O_RDONLY}},
		{"truncate", {Op::truncate, "PO"}},
		{"fallocate", {Op::fallocate, "POLK", O_WRONLY}},
		{"fill", {Op::write, "PO", O_WRONLY | O_APPEND | O_CREAT}},
		{"open", {Op::open, "DPFM"}},
		{"close", {Op::close, "D"}},
		{"fwrite", {Op::write, "DL"}},
		{"pwrite", {Op::pwrite, "DOL"}},
		{"pwrites", {Op::pwrite, "DROL"}},
		{"fread", {Op::read, "DL"}},
		{"pread", {Op::pread, "DOL"}},
		{"lseek", {Op::lseek, "DSF"}},
		{"ftruncate", {Op::ftruncate, "DO"}},
		{"ffallocate", {Op::fallocate, "DOLK"}},
		{"flink", {Op::flink, "DN"}},
		{"fsync", {Op::fsync, "D"}},
		{"mmap", {Op::mmap, "DL"}},
	};

	return table;
}

class StepMaker {
public:
	explicit StepMaker(ExplicitTimes &times) : times_(times) {}

	std::vector<Step> steps_of(const Call &call);

private:
	void take(const Call &call, size_t index, char kind, Step &step);
	int slot_of(const std::string &name);
	timespec time_of(int64_t value);

	ExplicitTimes &times_;
	std::map<std::string, int> slots_;
};

int StepMaker::slot_of(const std::string &name)
{
	const int slot = slots_.emplace(name, thread_count + slots_.size()).first->second;

	if (slot >= slot_count)
		reject("too many descriptors");
	return slot;
}

timespec StepMaker::time_of(int64_t value)
{
	if (value < 0)
		return {0, value == time_now ? UTIME_NOW : UTIME_OMIT};
	times_.insert(value);
	return {value / nanoseconds, value % nanoseconds};
}

void StepMaker::take(const Call &call, size_t index, char kind, Step &step)
{
	const auto number = [&](int64_t low, int64_t high) {
		return call.number_at(index, low, high);
	};

	switch (kind) {
	case 'P':
	case 'N':
		(kind == 'P' ? step.path : step.other) = call.text_at(index);
		break;
	case 'D':
		step.slot = slot_of(call.text_at(index));
		break;
	case 'O':
	case 'S':
		step.offset = number(kind == 'S' ? -max_offset : 0, max_offset);
		break;
	case 'L':
		step.length = number(0, max_length);
		break;
	case 'R':
		break;
	case 'F':
		step.flags = static_cast<int>(number(0, INT32_MAX));
		if (step.flags & ~((O_PATH - 1) | O_TMPFILE))
			reject(call.text);
		break;
	case 'K':
		step.flags =
			index < call.arguments.size() ? static_cast<int>(number(0, INT32_MAX)) : 0;
		break;
	case 'M':
		step.mode = number(0, 07777);
		break;
	/* Linux cannot judge an id that it cannot name, so neither side is given one. */
	case 'U':
		step.uid = number(-1, INT32_MAX);
		step.uid = is_mapped_uid(step.uid) ? step.uid : -1;
		break;
	case 'G':
		step.gid = number(-1, INT32_MAX);
		step.gid = is_mapped_gid(step.gid) ? step.gid : -1;
		break;
	default:
		step.times[kind == 'T'] = time_of(number(time_omit, (1LL << 31) * nanoseconds - 1));
	}
}

std::vector<Step> StepMaker::steps_of(const Call &call)
{
	if (call.op == "tick")
		return {};

	const auto found = forms().find(call.op);

	if (found == forms().end())
		reject("unknown call " + call.op);

	const Form &form = found->second;
	Step step;

	step.op = form.op;
	step.slot = static_cast<int>(call.thread);
	step.mode = 0644;
	for (size_t i = 0; form.arguments[i]; i++)
		take(call, i, form.arguments[i], step);
	if (const char *repeats = std::strchr(form.arguments, 'R')) {
		std::vector<Step> steps(call.number_at(repeats - form.arguments, 1, max_repeats),
					step);

		for (size_t i = 1; i < steps.size(); i++)
			steps[i].offset = steps[i - 1].offset + step.length;
		return steps;
	}
	if (form.opens < 0)
		return {step};

	Step open = step;

	open.op = Op::open;
	open.flags = form.opens;
	if (form.op == Op::close) {
		open.then_close = true;
		return {open};
	}
	step.then_close = true;
	return {open, step};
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
	uint32_t next = 0;

	if (!std::getline(lines, line) || line.rfind(header, 0) != 0)
		reject(line);
	workload.image_size = parse_number(line.substr(header.size()));
	if (workload.image_size < 1U << 20 || workload.image_size > 1U << 30 ||
	    workload.image_size % page_size)
		reject(line);
	while (std::getline(lines, line)) {
		if (line == "---" && !next) {
			next = 1;
			continue;
		}

		Call &call = workload.calls.emplace_back(parse_call(line));

		call.number = next ? next++ : 0;
		if (call.number ? call.op == "fill" || call.op == "back" : call.thread != 0)
			reject(line);
	}
	if (next < 2)
		reject("it has no call to crash");
	return workload;
}

bool Workload::is_raw() const
{
	const std::string &op = calls.front().op;

	return op == "back" || op == "release" || op == "pswap";
}

BadInput no_room_for(const Call &call)
{
	return BadInput{
		"the set-up does not fit the image: `" + call.text +
		"` gives ENOSPC. Ask for a larger `image`, or put the call before any `fill`"};
}

Script::Script(const Workload &workload)
{
	StepMaker maker(times);

	for (const Call &call : workload.calls) {
		for (Step &step : steps.emplace_back(maker.steps_of(call))) {
			keeps_pages |= step.keeps();
			if (!step.writes())
				continue;
			step.pattern = writers.size() % pattern_count;
			writers.push_back(call.text);
		}
	}
}

} // namespace crashgen::subjects
