// SPDX-License-Identifier: MIT
/*
 * A peer need not have every call. One that it refuses as unsupported, where Linux answers
 * otherwise, is lacking: Linux skips it too, so the tree must stay as it was, and the run goes on.
 * POSIX also lets it keep times in whole seconds. Linux is then given those.
 */
#pragma once

#include "history.h"
#include "scratch.h"

namespace crashgen::fs {

/* The call that a step makes, as a user would name it: "fallocate punch-hole", say. */
std::string form_name(const Step &step);

/* Whether find_lacks() can find any. */
bool may_lack(const History &history);

/* Marks the steps that are lacking. @history has no threads and no cuts. */
Lacks find_lacks(History &history, const Workload &workload, const Scratch &scratch,
		 const std::function<void()> &on_step);

} // namespace crashgen::fs
