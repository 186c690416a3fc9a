// SPDX-License-Identifier: MIT
#include "content.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

namespace crashgen::subjects {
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
Block spread(const Run &run, uint64_t offset)
{
	const uint64_t word =
		(run.value[offset & 1] | run.value[~offset & 1] << 8) * 0x0001000100010001ULL;

	return Block{word, word};
}

Run run_of(uint32_t pattern)
{
	const uint32_t even = pattern & key_mask, odd = (pattern + (pattern >> 6)) & key_mask;

	return {0,
		{static_cast<uint8_t>(written_bit | even),
		 static_cast<uint8_t>(written_bit | odd)}};
}

/* How many of the bytes carry on @run. They lie within one period of the noise. */
size_t matching(const Run &run, const uint8_t *bytes, size_t len, uint64_t offset)
{
	const uint8_t *mask = run.is_written() ? &noise[offset % noise_period] : silence.data();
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
			return i + __builtin_ctzll(any[0]) / 8;
		if (any[1])
			return i + 8 + __builtin_ctzll(any[1]) / 8;
	}
	while (i < len && (bytes[i] ^ mask[i]) == run.value[(offset + i) & 1])
		i++;
	return i;
}

uint64_t pack(const Run &run)
{
	return run.length << 16 | run.value[0] << 8 | run.value[1];
}

Run unpack(uint64_t word)
{
	return {word >> 16, {static_cast<uint8_t>(word >> 8), static_cast<uint8_t>(word)}};
}

} // namespace

uint32_t Run::pattern() const
{
	return (value[0] & key_mask) | ((value[1] - value[0]) & key_mask) << 6;
}

void fill_pattern(uint8_t *to, size_t len, uint64_t offset, uint32_t pattern)
{
	const Run run = run_of(pattern);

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

void Content::begin_run(Run run)
{
	if (last_.length)
		append_number(earlier_, pack(last_));
	last_ = run;
}

void Content::add(const uint8_t *bytes, size_t len)
{
	while (len) {
		const size_t phase = end_ % noise_period;
		const bool written = (*bytes & 0xc0) == written_bit;
		const uint8_t value = written ? *bytes ^ noise[phase] : *bytes;
		Run *last = last_.length ? &last_ : nullptr;

		/* It takes two bytes to tell which write a run is from. */
		if (last && written && last->is_written() && last->length == 1)
			last->value[end_ & 1] = value;

		size_t n = last ? matching(*last, bytes, std::min(len, noise_period - phase), end_)
				: 0;

		if (n)
			last->length += n;
		else
			begin_run({n = 1, {value, value}});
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
	end_ += len;
}

void Content::add_pattern(uint64_t len, uint32_t pattern)
{
	uint8_t bytes[1024];

	while (len) {
		const size_t n = std::min<uint64_t>(len, sizeof(bytes));

		fill_pattern(bytes, n, end_, pattern);
		add(bytes, n);
		len -= n;
	}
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
	const Run &run() const { return run_; }
	int value(uint64_t offset) const { return done() ? -1 : run_.value[offset & 1]; }

private:
	void advance()
	{
		start_ += run_.length;
		run_ = earlier_.at_end() ? std::exchange(last_, {}) : unpack(earlier_.number());
	}

	Reader earlier_;
	Run last_, run_{};
	uint64_t start_;
};

Content Content::from(uint64_t offset) const
{
	Cursor cursor(*this);
	Content rest(offset);

	for (cursor.seek(offset); !cursor.done(); cursor.seek(rest.end_)) {
		rest.begin_run(
			{cursor.end() - rest.end_, {cursor.run().value[0], cursor.run().value[1]}});
		rest.end_ = cursor.end();
	}
	return rest;
}

Run Content::run_at(uint64_t offset) const
{
	Cursor cursor(*this);

	cursor.seek(offset);
	if (cursor.done())
		return {};
	return {cursor.end() - offset, {cursor.run().value[0], cursor.run().value[1]}};
}

std::optional<Range> Content::first_foreign(const Content &one, const Content &other) const
{
	Cursor mine(*this), first(one), second(other);
	const auto foreign = [&](uint64_t at) {
		return mine.value(at) != first.value(at) && mine.value(at) != second.value(at);
	};
	std::optional<Range> found;

	for (uint64_t at = begin_; at < end_;) {
		mine.seek(at), first.seek(at), second.seek(at);

		/* Up to here all three repeat every two bytes. */
		const uint64_t end = std::min({mine.end(), first.end(), second.end()});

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
	out.number(pack(last_));
}

Content Content::read(Reader &in)
{
	Content content(in.number());

	content.end_ = in.number();
	content.earlier_ = in.text();
	content.last_ = unpack(in.number());
	return content;
}

} // namespace crashgen::subjects
