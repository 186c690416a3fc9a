// SPDX-License-Identifier: MIT
/*
 * A buffer that a recorded library can fill but not look into.
 *
 * The library is given an address at which nothing may be read or written. Its memcpy() and
 * memset() are ours, and send what is meant for that address to the real bytes. Any other access
 * faults. The address then becomes an ordinary one for those bytes, so that the library goes on as
 * it would have, and from then on nothing is claimed of what it delivers.
 */
#pragma once

#include <csignal>

#include "record/builtin/tap.h"
#include "record/sharing.h"
#include "support/posix.h"

namespace crashgen {

/* There is one at a time. */
class SealedBuffer {
public:
	/* @log is where the tap's cursor starts. */
	SealedBuffer(crashgen_tap &tap, const uint64_t *log);

	/* Seals it again, if it has given way. */
	void mend();
	const Sharing::Delivery &receive(const std::function<void(void *)> &call);
	/* For a signal handler: whether a fault at @address was the seal's, and will not recur. */
	bool gives_way_at(const void *address);

private:
	static void *move(void *to, const void *from, size_t length);
	static void *fill(void *to, int byte, size_t length);

	bool holds(const void *at, size_t length) const;
	void note_copy(uint64_t to, const void *from, size_t length);

	crashgen_tap &tap_;
	const uint64_t *log_;
	Descriptor file_;
	Mapping sealed_, bytes_;
	volatile std::sig_atomic_t broken_ = 0;
	Sharing::Delivery delivery_;
	bool in_order_ = false; /* each piece so far was a copy or zeros, and followed the last */
};

} // namespace crashgen
