// SPDX-License-Identifier: MIT
#include "support/json.h"

#include <array>
#include <charconv>
#include <cstdlib>

#include "support/errors.h"

namespace crashgen::json {
namespace {

constexpr uint32_t high_surrogates = 0xd800;
constexpr uint32_t low_surrogates = 0xdc00;
constexpr uint32_t past_surrogates = 0xe000;

void append_utf8(std::string &to, uint32_t code)
{
	constexpr std::array<uint8_t, 4> leads = {0x00, 0xc0, 0xe0, 0xf0};
	unsigned int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);

	to += static_cast<char>(leads[more] | code >> (6 * more));
	while (more--)
		to += static_cast<char>(0x80 | ((code >> (6 * more)) & 0x3f));
}

/* The length of the multi-byte character that @bytes starts with; 0 if it is not well formed. */
size_t utf8_length(std::string_view bytes)
{
	constexpr std::array<uint32_t, 5> least = {0, 0, 0x80, 0x800, 0x10000};
	auto lead = static_cast<uint8_t>(bytes[0]);
	size_t length = 2 + (lead >= 0xe0) + (lead >= 0xf0);
	uint32_t code = lead & (0x7fU >> length);

	if (lead < 0xc0 || lead > 0xf4 || bytes.size() < length)
		return 0;
	for (size_t i = 1; i < length; i++) {
		if ((bytes[i] & 0xc0) != 0x80)
			return 0;
		code = code << 6 | (bytes[i] & 0x3f);
	}
	bool is_surrogate = code >= high_surrogates && code < past_surrogates;
	return code < least[length] || code > 0x10ffff || is_surrogate ? 0 : length;
}

class Parser {
public:
	explicit Parser(std::string_view text) : text_(text) {}

	Fields object()
	{
		Fields fields;

		expect("{");
		if (!accept("}")) {
			do {
				std::string key = string();

				expect(":");
				require(fields.emplace(key, value()).second, "a key is repeated");
			} while (accept(","));
			expect("}");
		}
		skip_space();
		require(at_ == text_.size(), "text follows the object");
		return fields;
	}

private:
	void require(bool sound, std::string_view cause) const
	{
		if (!sound)
			throw BadInput("column " + std::to_string(at_ + 1) +
				       " of the job: " + std::string(cause));
	}

	void skip_space() { at_ = std::min(text_.find_first_not_of(" \t\r\n", at_), text_.size()); }

	bool accept(std::string_view token)
	{
		skip_space();
		if (text_.substr(at_, token.size()) != token)
			return false;
		at_ += token.size();
		return true;
	}

	void expect(const std::string &token) { require(accept(token), "expected " + token); }

	Value value()
	{
		if (accept("null"))
			return nullptr;
		if (accept("true"))
			return true;
		if (accept("false"))
			return false;
		if (accept("["))
			return strings();
		if (text_.substr(at_, 1) == "\"")
			return string();

		return number();
	}

	Value number()
	{
		constexpr std::string_view cause =
			"expected a string, or a number from 0 to 2^64 - 1";
		size_t end =
			std::min(text_.find_first_not_of("0123456789.eE+-", at_), text_.size());
		const std::string digits(text_.substr(at_, end - at_));
		const char *past = digits.data() + digits.size();
		uint64_t whole = 0;
		auto [stop, error] = std::from_chars(digits.data(), past, whole);

		require(error == std::errc(), cause);
		at_ = end;
		if (stop == past)
			return whole;

		char *parsed = nullptr;
		double fraction = std::strtod(digits.c_str(), &parsed);
		require(parsed == past, cause);
		return fraction;
	}

	Strings strings()
	{
		Strings items;

		if (accept("]"))
			return items;
		do
			items.push_back(string());
		while (accept(","));
		expect("]");
		return items;
	}

	char next()
	{
		require(at_ < text_.size(), "a string has no end");
		return text_[at_++];
	}

	std::string string()
	{
		constexpr std::string_view letters = "\"\\/bfnrt";
		constexpr std::string_view meanings = "\"\\/\b\f\n\r\t";
		std::string bytes;

		expect("\"");
		for (char c = next(); c != '"'; c = next()) {
			if (c != '\\') {
				bytes += c;
				continue;
			}
			c = next();
			if (c == 'u') {
				unicode(bytes);
				continue;
			}
			require(letters.find(c) != std::string_view::npos, "an unknown escape");
			bytes += meanings[letters.find(c)];
		}
		return bytes;
	}

	uint32_t four_digits()
	{
		std::string_view digits = text_.substr(at_, 4);
		uint32_t code = 0;
		auto result =
			std::from_chars(digits.data(), digits.data() + digits.size(), code, 16);

		require(result.ptr - digits.data() == 4, "expected four hexadecimal digits");
		at_ += 4;
		return code;
	}

	void unicode(std::string &bytes)
	{
		uint32_t code = four_digits();

		if (code >= low_surrogates + 0x80 && code <= low_surrogates + 0xff) {
			bytes += static_cast<char>(code - low_surrogates);
			return;
		}
		if (code >= high_surrogates && code < past_surrogates) {
			require(code < low_surrogates && next() == '\\' && next() == 'u',
				"half of a surrogate pair");

			uint32_t low = four_digits();
			require(low >= low_surrogates && low < past_surrogates,
				"half of a surrogate pair");
			code = 0x10000 + ((code - high_surrogates) << 10) + (low - low_surrogates);
		}
		append_utf8(bytes, code);
	}

	std::string_view text_;
	size_t at_ = 0;
};

} // namespace

Fields parse(std::string_view text)
{
	return Parser(text).object();
}

std::string quote(std::string_view bytes)
{
	constexpr std::string_view digits = "0123456789abcdef";
	std::string text = "\"";

	while (!bytes.empty()) {
		auto byte = static_cast<uint8_t>(bytes[0]);
		size_t length = byte < 0x80 ? byte >= 0x20 : utf8_length(bytes);

		if (byte == '"' || byte == '\\')
			text += '\\';
		if (length) {
			text += bytes.substr(0, length);
		} else {
			text += byte < 0x80 ? "\\u00" : "\\udc";
			text += {digits[byte >> 4], digits[byte & 15]};
		}
		bytes.remove_prefix(std::max<size_t>(length, 1));
	}
	return text + '"';
}

std::string array(const Strings &items)
{
	std::string text;

	for (const std::string &item : items)
		text += (text.empty() ? "" : ", ") + item;
	return "[" + text + "]";
}

Object &Object::raw(std::string_view key, std::string_view json)
{
	members_ += (members_.empty() ? "" : ", ") + quote(key) + ": ";
	members_ += json;
	return *this;
}

Object &Object::texts(std::string_view key, Strings values)
{
	for (std::string &value : values)
		value = quote(value);
	return raw(key, array(values));
}

} // namespace crashgen::json
