// SPDX-License-Identifier: MIT
/*
 * A guest does nothing by itself. Its one program of ours, the agent, waits in an instruction that
 * the plugin traps, and with it the whole machine stands still. The worker puts a request into the
 * mailbox, lets the guest run, and gets control back when the agent has answered.
 *
 * So workloads, the reading of trees and the probe all run in the worker, at native speed, and only
 * their calls are emulated. Between two requests no thread of the guest's kernel can touch the
 * device, so the worker can add a marker to the trace, or put another image there.
 */
#pragma once

#include <functional>
#include <stdexcept>

#include "engine/search/judge.h"
#include "support/json.h"

namespace crashgen::guest {

/* The guest oopsed, warned, hung or stopped. It is started again from its snapshot. */
struct Lost : std::exception {
	Violation violation; /* with the rule "oops", "warning" or "hang" */
	std::string console;

	Lost(Violation what, std::string text)
		: violation(std::move(what)), console(std::move(text))
	{
	}
	const char *what() const noexcept override { return violation.found.c_str(); }
};

/* What a target needs of a guest. */
class Link {
public:
	virtual ~Link() = default;

	/* The file that --guest names: docs/crashgen.md has its keys. */
	virtual const json::Fields &description() const = 0;

	/* The agent has the same bytes. They stay at one address, also when the guest restarts. */
	virtual uint8_t *mailbox() = 0;
	virtual size_t mailbox_size() const = 0;
	/*
	 * Lets the guest run until the agent waits again. Throws Lost. The time-out is the job's,
	 * times @patience.
	 */
	virtual void resume(unsigned int patience = 1) = 0;
	/* Goes up whenever the guest restarts. It then has nothing mounted and nothing open. */
	virtual uint64_t life() const = 0;
	/* All that the kernel has printed since the last call. */
	virtual std::string take_console() = 0;
	/* The guest is not fit for another check, as after a failed mount: restart it by then. */
	virtual void spoil() = 0;
	/* For the user, if this state fails. The console is added anyway. */
	virtual void note_output(std::string_view text) = 0;
	/* A preloaded library has @served a call of this @sort, or else passed it to the kernel. */
	virtual void note_call(const char * /* sort */, bool /* served */, bool /* is_layer */) {}

	/*
	 * Leaves a new file system on the device, which must not be mounted. Only the first time
	 * for each @kind is it poisoned and @format called. Later the bytes are copied.
	 */
	virtual void format_once(const std::string &kind, const std::function<void()> &format) = 0;

	/* For a program on this machine, such as fsck: a file that begins with the device. */
	virtual int device_file() const = 0;
	virtual const uint8_t *device() const = 0;
	virtual uint64_t device_size() const = 0;
	/* Such a program has read this range. A load that the search misses is a false pass. */
	virtual void note_load(uint64_t offset, uint64_t length) = 0;
};

} // namespace crashgen::guest
