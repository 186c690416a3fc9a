/* SPDX-License-Identifier: MIT */
/* Which of a guest's addresses are on the device. This is asked at most of its accesses. */
#pragma once

#include "emulator.h"

#define DEVICE_WIDEST_ACCESS 16
#define DEVICE_KERNEL_IMAGE 0xffffffff80000000ULL /* and its modules */
#define DEVICE_PAGE_STRUCTS 0xffffea0000000000ULL /* a TiB of them, without KASLR */

/*
 * Linux maps all physical memory in one piece, and never changes where a page of that lies. Most
 * of its accesses go there, so once that piece is found they need no lookup.
 */
extern struct device_map {
	uint64_t address; /* physical */
	uint64_t size;
	uint64_t direct_start;
	uint64_t direct_size; /* 0 until it is found */
} device;

/* Each gives an offset in the device, or one that is at least its size. */
uint64_t device_look_up(uint32_t access, uint64_t address);
uint64_t device_walk(uint64_t address);

/* For an access that was just made. */
static inline uint64_t device_offset(uint32_t access, uint64_t address)
{
	if (address - device.direct_start < device.direct_size)
		return address - device.direct_start - device.address;
	if (address >= DEVICE_KERNEL_IMAGE ||
	    (device.direct_size && !((address - DEVICE_PAGE_STRUCTS) >> 40)))
		return EMULATOR_NOWHERE;
	return device_look_up(access, address);
}
