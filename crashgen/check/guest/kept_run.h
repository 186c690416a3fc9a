// SPDX-License-Identifier: MIT
/*
 * A kernel picks other inode generations, blocks and times in each run, so the name of a crash
 * state means nothing without the very run that it was found in. A failure therefore keeps that
 * run: its first image and its trace, with the names of the trace's sites, as one text in base64.
 */
#pragma once

#include "engine/trace/trace_file.h"

namespace crashgen::guest {

/* With only the sites that @trace has, under new numbers. */
Recording named_recording(const Trace &trace, Legend &legend, uint64_t image_size);

/* @first_image has the recording's size, which is a multiple of 8. */
std::string encode_run(const Recording &recording, const uint8_t *first_image);

/* Sets all @size bytes of @first_image. Throws BadInput, also if the run's size is another. */
Recording decode_run(std::string_view text, uint8_t *first_image, uint64_t size);

} // namespace crashgen::guest
