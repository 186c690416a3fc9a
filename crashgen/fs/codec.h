// SPDX-License-Identifier: MIT
/* Observations as short strings. Only this process reads what it wrote. */
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace crashgen::fs {

inline void append_number(std::string &bytes, uint64_t value)
{
	for (; value >= 0x80; value >>= 7)
		bytes.push_back(static_cast<char>(value | 0x80));
	bytes.push_back(static_cast<char>(value));
}

class Writer {
public:
	Writer() { bytes_.reserve(256); }

	void number(uint64_t value) { append_number(bytes_, value); }

	void text(std::string_view value)
	{
		/* Room for what follows, so that a long text is not moved again. */
		if (value.size() > bytes_.capacity())
			bytes_.reserve(bytes_.size() + value.size() + 4096);
		number(value.size());
		bytes_.append(value);
	}

	std::string &bytes() { return bytes_; }
	std::string take() { return std::move(bytes_); }

private:
	std::string bytes_;
};

class Reader {
public:
	explicit Reader(std::string_view bytes) : rest_(bytes) {}

	bool at_end() const { return rest_.empty(); }

	uint64_t number()
	{
		uint64_t value = 0;

		for (unsigned int shift = 0; shift < 64; shift += 7) {
			const auto byte = static_cast<uint8_t>(rest_.at(0));

			rest_.remove_prefix(1);
			value |= static_cast<uint64_t>(byte & 0x7f) << shift;
			if (byte < 0x80)
				break;
		}
		return value;
	}

	std::string_view text()
	{
		const size_t length = number();
		const std::string_view value = rest_.substr(0, length);

		rest_.remove_prefix(value.size());
		return value;
	}

private:
	std::string_view rest_;
};

} // namespace crashgen::fs
