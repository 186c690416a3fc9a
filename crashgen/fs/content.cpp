// SPDX-License-Identifier: MIT
#include "content.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <unordered_map>
#include <utility>

namespace crashgen::fs {
namespace {

/* A prime, so that data moved by whole pages or lines does not look the same. */
constexpr size_t noise_period = 8191;
constexpr uint8_t written_bit = 0x40, key_mask = 0x3f;

static_assert((poison & 0xc0) != written_bit);

using Table = std::array<uint8_t, noise_period>;

constexpr Table make_noise()
{
	Table table{};
	uint64_t state = 1;

	for (uint8_t &byte : table) {
		state = state * 6364136223846793005ULL + 1442695040888963407ULL;
		byte = static_cast<uint8_t>(state >> 58);
	}
	return table;
}

constexpr Table noise = make_noise();
constexpr Table silence{};

using Block = uint64_t __attribute__((vector_size(16)));

Block load(const uint8_t *from)
{
	Block block;

	std::memcpy(&block, from, sizeof(block));
	return block;
}

/* The run's values, from @offset on. */
Block spread(const ByteRun &run, uint64_t offset)
{
	const uint64_t word =
		(run.value[offset & 1] | run.value[~offset & 1] << 8) * 0x0001000100010001ULL;

	return Block{word, word};
}

ByteRun run_of(uint32_t pattern)
{
	const uint32_t even = pattern & key_mask, odd = (pattern + (pattern >> 6)) & key_mask;

	return {0,
		{static_cast<uint8_t>(written_bit | even),
		 static_cast<uint8_t>(written_bit | odd)}};
}

/* The place of the first byte of @word that is not zero. */
size_t first_byte(uint64_t word)
{
	return __builtin_ctzll(word) / 8 & 7;
}

/* How many of the bytes carry on @run. They lie within one period of the noise. */
size_t matching(const ByteRun &run, const uint8_t *bytes, size_t len, uint64_t offset)
{
	const uint8_t *mask =
		run.is_written() ? &noise[(offset + run.shift) % noise_period] : silence.data();
	const Block want = spread(run, offset);
	const auto differs = [&](size_t at) { return load(bytes + at) ^ load(mask + at) ^ want; };
	size_t i = 0;

	for (; i + 64 <= len; i += 64) {
		const Block any = differs(i) | differs(i + 16) | differs(i + 32) | differs(i + 48);

		if (any[0] | any[1])
			break;
	}
	for (; i + 16 <= len; i += 16) {
		const Block any = differs(i);

		if (any[0])
			return i + first_byte(any[0]);
		if (any[1])
			return i + 8 + first_byte(any[1]);
	}
	while (i < len && (bytes[i] ^ mask[i]) == run.value[(offset + i) & 1])
		i++;
	return i;
}

void append_run(std::string &bytes, const ByteRun &run)
{
	append_number(bytes,
		      run.length << 17 | !!run.shift << 16 | run.value[0] << 8 | run.value[1]);
	if (run.shift)
		append_number(bytes, run.shift);
}

ByteRun read_run(Reader &in)
{
	const uint64_t word = in.number();

	return {word >> 17,
		{static_cast<uint8_t>(word >> 8), static_cast<uint8_t>(word)},
		static_cast<uint16_t>(word >> 16 & 1 ? in.number() : 0)};
}

/* What 8 bytes of one write tell of their noise. The write's key repeats every 2, and cancels. */
constexpr uint64_t noise_mark(uint64_t bytes)
{
	return (bytes ^ bytes >> 16) & 0xffffffffffffULL;
}

/* The place in the noise of the byte that follows these 8, if they are of one write. */
std::optional<size_t> phase_after(uint64_t bytes)
{
	static const auto phases = [] {
		std::unordered_map<uint64_t, uint16_t> table;
		uint64_t window = 0;

		for (size_t i = 0; i < noise_period + 7; i++) {
			window = window >> 8 | uint64_t{noise[i % noise_period]} << 56;
			if (i >= 7)
				table.emplace(noise_mark(window), (i + 1) % noise_period);
		}
		return table;
	}();
	const auto found = phases.find(noise_mark(bytes));

	return found == phases.end() ? std::nullopt : std::optional<size_t>(found->second);
}

} // namespace

uint8_t ByteRun::byte_at(uint64_t offset) const
{
	return value[offset & 1] ^ (is_written() ? noise[(offset + shift) % noise_period] : 0);
}

uint32_t ByteRun::pattern() const
{
	return (value[0] & key_mask) | ((value[1] - value[0]) & key_mask) << 6;
}

ByteRun ByteRun::moved(int64_t by) const
{
	constexpr int64_t period = noise_period;
	ByteRun run = *this;

	if (is_written())
		run.shift = (shift + period - by % period) % period;
	return run;
}

void fill_pattern(uint8_t *to, size_t len, uint64_t offset, uint32_t pattern)
{
	const ByteRun run = run_of(pattern);

	while (len) {
		const size_t phase = offset % noise_period, n = std::min(len, noise_period - phase);
		const Block values = spread(run, offset);
		size_t i = 0;

		for (; i + 16 <= n; i += 16) {
			const Block block = load(&noise[phase + i]) ^ values;

			std::memcpy(to + i, &block, sizeof(block));
		}
		for (; i < n; i++)
			to[i] = noise[phase + i] ^ run.value[(offset + i) & 1];
		to += n, offset += n, len -= n;
	}
}

void Content::begin_run(ByteRun run)
{
	if (last_.length)
		append_run(earlier_, last_);
	last_ = run;
}

/* For a written run that is about to begin. A short one before it may be a sign of moved data. */
uint16_t Content::next_shift() const
{
	if (!last_.is_written() || last_.length >= sizeof(recent_))
		return 0;

	const std::optional<size_t> phase = phase_after(recent_);

	return phase ? (*phase + noise_period - end_ % noise_period) % noise_period : 0;
}

/* Takes as many of the bytes as carry on the last run, and says how many. */
size_t Content::continue_run(const uint8_t *bytes, size_t len)
{
	const size_t phase = (end_ + last_.shift) % noise_period;

	if (!last_.length)
		return 0;
	/* It takes two bytes to tell which write a run is from. */
	if (last_.length == 1 && last_.is_written() && (*bytes & 0xc0) == written_bit)
		last_.value[end_ & 1] = *bytes ^ noise[phase];

	const size_t n = matching(last_, bytes, std::min(len, noise_period - phase), end_);

	last_.length += n;
	return n;
}

void Content::add(const uint8_t *bytes, size_t len)
{
	while (len) {
		size_t n = continue_run(bytes, len);

		if (!n) {
			const bool written = (*bytes & 0xc0) == written_bit;
			const uint16_t shift = written ? next_shift() : 0;
			const uint8_t value =
				written ? *bytes ^ noise[(end_ + shift) % noise_period] : *bytes;

			begin_run({n = 1, {value, value}, shift});
		}
		for (size_t i = n - std::min(n, sizeof(recent_)); i < n; i++)
			recent_ = recent_ >> 8 | uint64_t{bytes[i]} << 56;
		bytes += n, end_ += n, len -= n;
	}
}

void Content::add_zeros(uint64_t len)
{
	if (!len)
		return;
	if (last_.value[0])
		begin_run({});
	last_.length += len;
	recent_ = len < sizeof(recent_) ? recent_ >> 8 * len : 0;
	end_ += len;
}

/* Walks the runs, at offsets that never go down. */
class Content::Cursor {
public:
	explicit Cursor(const Content &content)
		: earlier_(content.earlier_), last_(content.last_), start_(content.begin_)
	{
		advance();
	}

	void seek(uint64_t offset)
	{
		while (!done() && offset >= end())
			advance();
	}

	bool done() const { return !run_.length; }
	uint64_t end() const { return done() ? UINT64_MAX : start_ + run_.length; }
	const ByteRun &run() const { return run_; }
	int value(uint64_t offset) const { return done() ? -1 : run_.byte_at(offset); }
	ByteRun rest_from(uint64_t offset) const
	{
		ByteRun rest = run_;

		rest.length = done() ? 0 : end() - offset;
		return rest;
	}

private:
	void advance()
	{
		start_ += run_.length;
		run_ = earlier_.at_end() ? std::exchange(last_, {}) : read_run(earlier_);
	}

	Reader earlier_;
	ByteRun last_, run_{};
	uint64_t start_;
};

Content Content::from(uint64_t offset) const
{
	Cursor cursor(*this);
	Content rest(offset);

	for (cursor.seek(offset); !cursor.done(); cursor.seek(rest.end_)) {
		rest.begin_run(cursor.rest_from(rest.end_));
		rest.end_ = cursor.end();
	}
	return rest;
}

std::vector<uint8_t> Content::bytes(Range range) const
{
	Cursor cursor(*this);
	std::vector<uint8_t> found;

	for (uint64_t at = range.begin; at < std::min(range.end, end_); at++) {
		cursor.seek(at);
		found.push_back(cursor.run().byte_at(at));
	}
	return found;
}

ByteRun Content::run_at(uint64_t offset) const
{
	Cursor cursor(*this);

	cursor.seek(offset);
	return cursor.rest_from(offset);
}

void Content::each_run(const std::function<void(Range, const ByteRun &)> &visit) const
{
	for (Cursor cursor(*this); !cursor.done(); cursor.seek(cursor.end()))
		visit({cursor.end() - cursor.run().length, cursor.end()}, cursor.run());
}

std::optional<Range> Content::first_foreign(const Content &one, const Content &other) const
{
	Cursor mine(*this), first(one), second(other);
	const auto foreign = [&](uint64_t at) {
		return mine.value(at) != first.value(at) && mine.value(at) != second.value(at);
	};
	const auto is_like = [&](const Cursor &theirs) {
		return !theirs.done() && mine.run().is_like(theirs.run());
	};
	const auto is_in_step = [&](const Cursor &theirs) {
		return !mine.run().is_written() || !theirs.run().is_written() ||
		       mine.run().shift == theirs.run().shift;
	};
	std::optional<Range> found;

	for (uint64_t at = begin_; at < end_;) {
		mine.seek(at), first.seek(at), second.seek(at);

		uint64_t end = std::min({mine.end(), first.end(), second.end()});

		/* Under the same noise, what holds for two bytes holds up to there. */
		if (!is_like(first) && !is_like(second) &&
		    !(is_in_step(first) && is_in_step(second)))
			end = std::min(end, at + 2);
		if (foreign(at) || (at + 1 < end && foreign(at + 1)))
			found = Range{found ? found->begin : at + !foreign(at), end};
		else if (found)
			break;
		at = end;
	}
	return found;
}

void Content::write(Writer &out) const
{
	out.number(begin_);
	out.number(end_);
	out.text(earlier_);
	append_run(out.bytes(), last_);
}

Content Content::read(Reader &in)
{
	Content content(in.number());

	content.end_ = in.number();
	content.earlier_ = in.text();
	content.last_ = read_run(in);
	return content;
}

} // namespace crashgen::fs
