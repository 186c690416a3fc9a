// SPDX-License-Identifier: MIT
/*
 * The rules for the times that come from a clock. Linux cannot be the oracle for them, as its clock
 * may stand still for many calls. So there are two steps.
 *
 * With no crash, the target's trees before and after a call are held to POSIX's rules. Those times
 * then go into the trees that a crash may leave, so that a crash can neither lose one, nor keep one
 * without the change that it dates.
 */
#pragma once

#include "engine/search/judge.h"
#include "tree.h"

namespace crashgen::fs {

/* Whether a call sets the ctime of a file that shows no other change, as chmod does to its mode. */
enum class Touch : uint8_t {
	none,
	perhaps,
	surely,
};

/*
 * A call ran from @began to @ended on the target's clock. It must have set the ctime of each file
 * whose attributes, bytes or names it changed, and the mtime of each whose bytes or entries it did.
 * It may have set no time to anything else.
 */
std::optional<Violation> check_stamps(const std::string &call, const Tree &before,
				      const Tree &after, int64_t began, int64_t ended, Touch touch);

/* Gives each clock_time of @expected its value in @actual, unless that is another in @earlier. */
void take_stamps(Tree &expected, const Tree &actual, const Tree *earlier = nullptr);

} // namespace crashgen::fs
