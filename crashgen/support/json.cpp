// SPDX-License-Identifier: MIT
#include "support/json.h"

#include <charconv>
#include <cstdlib>

#include "support/errors.h"

namespace crashgen::json {
namespace {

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
				bytes += escaped_ascii();
				continue;
			}
			require(letters.find(c) != std::string_view::npos, "an unknown escape");
			bytes += meanings[letters.find(c)];
		}
		return bytes;
	}

	char escaped_ascii()
	{
		const std::string_view digits = text_.substr(at_, 4);
		const char *first = digits.data();
		uint32_t code = 0;

		require(std::from_chars(first, first + digits.size(), code, 16).ptr == first + 4 &&
				code < 0x80,
			"expected 0000 to 007f; send other bytes as they are");
		at_ += 4;
		return static_cast<char>(code);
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

	for (const char byte : bytes) {
		if (byte == '"' || byte == '\\')
			text += {'\\', byte};
		else if (static_cast<uint8_t>(byte) < 0x20)
			text += {'\\', 'u', '0', '0', digits[byte >> 4], digits[byte & 15]};
		else
			text += byte;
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
