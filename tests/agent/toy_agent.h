// SPDX-License-Identifier: MIT
#pragma once

#include <cstddef>

/* The descriptors that toy-agent is started with. */
constexpr int toy_socket = 200, toy_mailbox = 201;
constexpr size_t toy_mailbox_size = 10 << 20;
