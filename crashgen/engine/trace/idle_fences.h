// SPDX-License-Identifier: MIT
/*
 * A fence is idle if its thread has neither flushed nor streamed since its last one. It can make
 * nothing durable, so each image at it is legal at the next point, and it would only add a point.
 */
#pragma once

#include <map>
#include <utility>

#include "engine/trace/trace.h"

namespace crashgen {

class IdleFences {
public:
	/* Show it every event, in order. */
	bool is_idle(const Event &event)
	{
		if (event.kind == Kind::fence || event.kind == Kind::locked)
			return !std::exchange(has_work_[event.thread], false);
		if (event.kind == Kind::stream || is_flush(event.kind))
			has_work_[event.thread] = true;
		return false;
	}

private:
	std::map<uint16_t, bool> has_work_;
};

} // namespace crashgen
