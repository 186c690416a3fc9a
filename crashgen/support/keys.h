// SPDX-License-Identifier: MIT
/* Reads the keys of a job, and refuses wrong and unknown ones. */
#pragma once

#include <optional>

#include "support/errors.h"
#include "support/json.h"

namespace crashgen {

/* Takes keys away as they are read, so that those left are the unknown ones. */
class Keys {
public:
	explicit Keys(json::Fields fields) : fields_(std::move(fields)) {}

	template <typename Type>
	std::optional<Type> take(const std::string &key, const std::string &description)
	{
		auto node = fields_.extract(key);

		if (!node || std::holds_alternative<std::nullptr_t>(node.mapped()))
			return std::nullopt;
		if (!std::holds_alternative<Type>(node.mapped()))
			throw BadInput(key + " must be " + description);
		return std::get<Type>(std::move(node.mapped()));
	}

	std::string text(const std::string &key)
	{
		return take<std::string>(key, "a string").value_or("");
	}

	bool flag(const std::string &key)
	{
		return take<bool>(key, "true or false").value_or(false);
	}

	json::Strings list(const std::string &key)
	{
		return take<json::Strings>(key, "a list of strings").value_or(json::Strings());
	}

	template <typename Number>
	void number(const std::string &key, Number &value, uint64_t least, uint64_t most)
	{
		std::string range = std::to_string(least) + " to " + std::to_string(most);
		uint64_t given = take<uint64_t>(key, range).value_or(static_cast<uint64_t>(value));

		if (given < least || given > most)
			throw BadInput(key + " must be " + range);
		value = static_cast<Number>(given);
	}

	void seconds(const std::string &key, double &value)
	{
		const std::string range = "more than 0 and at most 86400 seconds";
		auto field = fields_.find(key);

		if (field != fields_.end() && std::holds_alternative<uint64_t>(field->second))
			field->second = static_cast<double>(std::get<uint64_t>(field->second));
		value = take<double>(key, range).value_or(value);
		if (value <= 0 || value > 86400)
			throw BadInput(key + " must be " + range);
	}

	/* The index of the value among @names; the first is the default. */
	size_t choice(const std::string &key, const std::vector<std::string> &names)
	{
		std::string given = take<std::string>(key, "a string").value_or(names[0]);
		std::string list;

		for (size_t i = 0; i < names.size(); i++) {
			if (names[i] == given)
				return i;
			list += (i ? ", " : "") + names[i];
		}
		throw BadInput(key + " must be one of " + list);
	}

	void finish() const
	{
		if (!fields_.empty())
			throw BadInput("unknown key " + fields_.begin()->first);
	}

private:
	json::Fields fields_;
};

} // namespace crashgen
