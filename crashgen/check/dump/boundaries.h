// SPDX-License-Identifier: MIT
/* The places in a run at which its contents are whole, and from which they must be durable. */
#pragma once

#include "engine/trace/trace_file.h"

namespace crashgen::dump {

/* What a run's boundaries are: the first of these that it has. */
enum class Basis : uint8_t {
	markers,
	transactions,
	syncs, /* only on a file system */
	ends,  /* there is none, so the whole run is one operation */
};

struct Boundary {
	enum class Type : uint8_t {
		marker,
		begin, /* of a transaction */
		end,
		sync, /* it is a marker in the trace, which names the call */
	};

	size_t at; /* how many events came before it; a marker counts itself */
	uint16_t thread;
	Type type;
	size_t number; /* of the marker, transaction or sync, from 1 */
};

/* Whether PMDK made this marker. It brackets its calls, in the middle of the user's operations. */
bool is_library_marker(std::string_view text);

struct Boundaries {
	Boundaries(const Trace &trace, const std::vector<Transaction> &transactions);
	Boundaries(const Trace &run, Basis kind, std::vector<Boundary> found)
		: trace(run), basis(kind), all(std::move(found))
	{
	}

	/* How many lie before a crash that comes after @events events. */
	size_t passed(size_t events) const;
	/* Where stretch @index begins, if the boundaries cut the run into stretches from 0. */
	size_t start_of(size_t index) const;
	/* The same place in words, such as `marker 2 ("put 7")` or `the end of the run`. */
	std::string name_of_start(size_t index) const;

	const Trace &trace;
	Basis basis = Basis::ends;
	std::vector<Boundary> all; /* in order */
};

} // namespace crashgen::dump
