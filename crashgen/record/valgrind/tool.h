// SPDX-License-Identifier: MIT OR GPL-2.0-only
/* What the two halves of the Valgrind tool share. */
#pragma once

#include "pub_tool_basics.h"
#include "pub_tool_tooliface.h"

#include "common/recorder.h"

struct rec_thread *running_thread(void);
/* Valgrind is about to raise SIGILL. */
void on_unknown_instruction(void);

IRSB *instrument(VgCallbackClosure *closure, IRSB *in, const VexGuestLayout *layout,
		 const VexGuestExtents *extents, const VexArchInfo *host, IRType guest_word,
		 IRType host_word);
