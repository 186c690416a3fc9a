// SPDX-License-Identifier: MIT
#include "device.h"

#define DIRECT_SIZE (1ULL << 45)

struct device_map device;

/* Without KASLR: with page tables of four levels, the same before Linux 4.20, and with five. */
static bool is_direct_start(uint64_t address)
{
	return address == 0xffff888000000000 || address == 0xffff880000000000 ||
	       address == 0xff11000000000000;
}

uint64_t device_look_up(uint32_t access, uint64_t address)
{
	uint64_t physical =
		emulator_locate(access, address, device.address, device.address + device.size);

	if (physical - device.address < device.size && is_direct_start(address - physical)) {
		device.direct_start = address - physical;
		device.direct_size = DIRECT_SIZE;
	}
	return physical - device.address;
}

uint64_t device_walk(uint64_t address)
{
	if (address - device.direct_start < device.direct_size)
		return address - device.direct_start - device.address;

	uint64_t physical = emulator_walk(address);

	return physical == EMULATOR_NOWHERE ? physical : physical - device.address;
}
