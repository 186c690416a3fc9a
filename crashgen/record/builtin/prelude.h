/* SPDX-License-Identifier: MIT */
/*
 * Comes first in each recorded file. Only pm.h and the types.h that it includes may learn that this
 * build is recorded. All other text is then compiled as it ships, and no #if can hide it.
 */
#pragma once

#undef __SANITIZE_THREAD__

#define PM_RECORDED 1
#include "ctk/pm.h"
#undef PM_RECORDED
