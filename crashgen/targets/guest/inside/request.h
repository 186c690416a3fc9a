// SPDX-License-Identifier: MIT
/* The agent's side of mailbox.h: a request's words become the arguments of a member function. */
#pragma once

#include "fs/codec.h"
#include "fs/file_system.h"
#include "targets/guest/mailbox.h"

#include <tuple>

namespace crashgen::guest {

class Arguments {
public:
	explicit Arguments(uint8_t *mailbox, size_t size) : mailbox_(mailbox), size_(size) {}

	/* A parameter of type std::string & is the text of the answer. */
	template <typename Object, typename Class, typename Result, typename... Parameters>
	int64_t apply(Object &object, Result (Class::*function)(Parameters...))
	{
		/* Braces make them in order. */
		std::tuple<decltype(take(Type<Parameters>{}))...> values{
			take(Type<Parameters>{})...};
		const auto call = [&](auto &...each) { return (object.*function)(each...); };

		if constexpr (std::is_void_v<Result>)
			return std::apply(call, values), 0;
		else
			return std::apply(call, values);
	}

	std::string text;

private:
	template <typename>
	struct Type {};

	uint64_t word() { return reinterpret_cast<Letterhead *>(mailbox_)->words[next_++]; }

	fs::Reader reader()
	{
		const uint64_t offset = word();

		return fs::Reader({reinterpret_cast<char *>(mailbox_) + offset, size_ - offset});
	}

	template <typename Number>
	Number take(Type<Number>)
	{
		return static_cast<Number>(word());
	}

	template <typename Pointed>
	Pointed *take(Type<Pointed *>)
	{
		const uint64_t offset = word();

		return offset ? reinterpret_cast<Pointed *>(mailbox_ + offset) : nullptr;
	}

	const iovec *take(Type<const iovec *>)
	{
		iovec *all = take(Type<iovec *>{});

		for (uint64_t i = word(); i--;)
			all[i].iov_base = mailbox_ + reinterpret_cast<uintptr_t>(all[i].iov_base);
		return all;
	}

	struct flock take(Type<struct flock>) { return *take(Type<struct flock *>{}); }
	fs::At take(Type<fs::At>) { return {take(Type<int>{}), take(Type<const char *>{})}; }
	std::string &take(Type<std::string &>) { return text; }
	std::string take(Type<const std::string &>) { return std::string(reader().text()); }

	std::vector<std::string> take(Type<const std::vector<std::string> &>)
	{
		fs::Reader in = reader();
		std::vector<std::string> all(in.number());

		for (std::string &each : all)
			each = in.text();
		return all;
	}

	uint8_t *mailbox_;
	size_t size_;
	size_t next_ = 0;
};

} // namespace crashgen::guest
