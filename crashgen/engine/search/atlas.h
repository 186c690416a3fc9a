// SPDX-License-Identifier: MIT
/*
 * What the bytes of an image mean. Only the code under test knows, and it may be broken, so an
 * atlas promises nothing: it leaves out what it cannot tell, and it never throws.
 */
#pragma once

#include <optional>

#include "engine/model/image.h"
#include "engine/search/state.h"

namespace crashgen {

struct BytesName {
	std::string text; /* such as "size of /log"; empty if they have none */
	int radix = 0;    /* in which their value is best read, if they are a number */
};

/* Work or damage that a step of recovery would find in an image. */
struct Chore {
	std::string function; /* that of the step */
	std::string found;
};

class Atlas {
public:
	virtual ~Atlas() = default;

	/* One name for each of @parts, which are of stores that @trace made to @first. */
	virtual std::vector<BytesName> names(const Image &first, const Trace &trace,
					     const std::vector<Loss> &parts) = 0;
	/* The first that is left once the stores of @recovery are made to @crashed. */
	virtual std::optional<Chore> chore(const Image &crashed, const Trace &recovery) = 0;
	/* What the step of recovery does that is @function; empty if it is none. */
	virtual std::string step(const std::string &function) = 0;
};

} // namespace crashgen
