/* SPDX-License-Identifier: MIT */
/* Steps that the calls which make and remove names share. Lookups are locked. */
#pragma once

#include "path.h"

/* Makes an inode of @mode under a name that is free. A link has a @target. Sets at->node. */
int names_create(struct call *call, struct lookup *at, mode_t mode, const char *target);

/* Whether the name may be removed, or replaced, by a call that is about a directory or is not. */
int names_may_remove(const struct ctu_identity *who, const struct lookup *at, bool directory);

/* Accounts for the loss of the name @at, and frees its inode unless it has another or is open. */
void names_drop_link(struct tx *tx, const struct lookup *at, int64_t now);
