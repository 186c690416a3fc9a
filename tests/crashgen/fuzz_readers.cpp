// SPDX-License-Identifier: MIT
/* The libFuzzer target. scripts/fuzz-readers builds and runs it. */
#include "fuzz_readers.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	using namespace crashgen::test;
	const std::string bytes(reinterpret_cast<const char *>(data), size);

	if (bytes.rfind("PMTRACE", 0) == 0)
		read_any_bytes(with_checksum(bytes), 0);
	read_any_bytes(bytes, size % 2 ? 4096 : 0);
	return 0;
}
