// SPDX-License-Identifier: MIT
/* What a legend's atlas adds to a failure: names for its bytes, and the steps of recovery. */
#pragma once

#include "engine/search/atlas.h"
#include "engine/search/failure.h"

namespace crashgen {

/* Such as "8 bytes at 0x40 = 100", or with a @name, "size of /log = 100". */
std::string describe_store(const Trace &trace, const StoreNote &note, const BytesName &name);

/* @first is the image that @trace starts from. */
void name_stores(CrashNote &crash, const Image &first, const Trace &trace, Legend &legend);

/* The step of recovery that the code at @stack is part of. */
RecoveryStep step_at(const Stack &stack, Legend &legend);

/* Of a @recovery that came to its end, of the image @crashed that @failure's last crash left. */
RecoveryNote note_recovery(const Failure &failure, const Image &crashed, const Trace &recovery,
			   Legend &legend);

} // namespace crashgen
