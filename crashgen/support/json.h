// SPDX-License-Identifier: MIT
/* As much JSON as the worker's protocol has: flat objects in, nested ones out. */
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace crashgen::json {

using Strings = std::vector<std::string>;
using Value = std::variant<std::nullptr_t, bool, uint64_t, double, std::string, Strings>;
using Fields = std::map<std::string, Value>;

/* One object whose values are null, flags, numbers from 0, strings or lists of strings. Throws
 * BadInput. */
Fields parse(std::string_view text);

/* Strings are bytes, as paths are. Whoever wants text decodes the whole line. */
std::string quote(std::string_view bytes);

/* @items are JSON already. */
std::string array(const Strings &items);

class Object {
public:
	Object &raw(std::string_view key, std::string_view json);
	Object &text(std::string_view key, std::string_view value)
	{
		return raw(key, quote(value));
	}
	Object &texts(std::string_view key, Strings values);
	Object &number(std::string_view key, uint64_t value)
	{
		return raw(key, std::to_string(value));
	}
	Object &flag(std::string_view key, bool value)
	{
		return raw(key, value ? "true" : "false");
	}

	std::string str() const { return "{" + members_ + "}"; }

private:
	std::string members_;
};

} // namespace crashgen::json
