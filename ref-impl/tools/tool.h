/* SPDX-License-Identifier: MIT */
/* What mkfs.ctfs, fsck.ctfs and inspect.ctfs share. */
#pragma once

#include <errno.h>
#include <stdio.h>

#include "ctu.h"

/* The exit codes of every ctfs-harness command. */
enum tool_exit {
	TOOL_OK,
	TOOL_FOUND_FAILURE,
	TOOL_BAD_INPUT,
	TOOL_COULD_NOT_RUN,
};

/* Tells the user why @image could not be used, and returns the exit code for that. */
static inline int tool_fail(const char *tool, const char *image, int err,
			    const struct ctu_error *error)
{
	fprintf(stderr, "%s: %s: %s%s\n", tool, image, error->message,
		err == -EEXIST ? "; use --force to replace it" : "");
	return err == -EBUSY || err == -ENOMEM || err == -ENOSPC || err == -EDQUOT || err == -EIO
		       ? TOOL_COULD_NOT_RUN
		       : TOOL_BAD_INPUT;
}
