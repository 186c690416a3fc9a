// SPDX-License-Identifier: MIT
/* Errors that quote what a command printed. Each refusal throws BadInput. */
#pragma once

#include "check/command/capture.h"

namespace crashgen::command {

/* The end of @output, indented, with a line break in front of each line. */
std::string last_lines(const std::string &output);
/* Why a command's stores are not crashed, if it does not accept what it leaves. */
std::string unrepeatable(Role role);

[[noreturn]] void refuse_failing(Role role, const Ending &on_first_image,
				 const std::string &advice);
/* @image says which it was. */
[[noreturn]] void refuse_varying(Role role, const std::string &image, const Ending &one,
				 const Ending &other);
[[noreturn]] void refuse_unlike_copy(const Ending &of_original, const Ending &of_copy);

} // namespace crashgen::command
