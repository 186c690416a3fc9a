/* SPDX-License-Identifier: MIT */
/*
 * ctfs_marker() is one of Valgrind's client requests: four rotations that add up to none, and an
 * exchange of a register with itself, with the address of the request's words in rax. The tracer
 * finds those bytes in all code that is mapped, and puts a breakpoint in place of the exchange.
 */
#pragma once

#define REQUEST_PREAMBLE "\x48\xc1\xc7\x03\x48\xc1\xc7\x0d\x48\xc1\xc7\x3d\x48\xc1\xc7\x33"
#define REQUEST_EXCHANGE "\x48\x87\xdb"
#define REQUEST_BREAKPOINT "\x90\x90\xcc"

#define REQUEST_MARKER 0x5043001eUL /* a text */
#define REQUEST_SYNCED 0x43460001UL /* the name of a call, and the path of its file or "" */
