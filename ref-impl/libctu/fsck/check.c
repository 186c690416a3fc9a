// SPDX-License-Identifier: MIT
#include <stdarg.h>
#include <stdio.h>

#include "check.h"

void check_problem(struct check *check, const char *format, ...)
{
	char text[2 * sizeof(struct label) + 100];
	va_list args;

	check->census->problems++;
	if (!check->report)
		return;
	va_start(args, format);
	(void)vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	check->report(check->context, text);
}

struct label check_label(struct check *check, uint64_t ino, const struct ctu_entry *entry)
{
	struct paths *paths = &check->paths;
	struct label label;
	struct words words = words_in(label.text, sizeof(label.text));

	if (!paths->links && check->report) {
		paths->links = fs_alloc(check->fs, check->inode_end * sizeof(*paths->links));
		paths->end = paths->links ? check->inode_end : 0;
		if (paths->links)
			paths_read(paths, check->fs);
	}
	if (!entry)
		words_add(&words, "%" PRIu64, ino);
	if (paths_lead_to(paths, ino)) {
		words_add(&words, " (");
		paths_say(paths, ino, entry, &words);
		words_add(&words, ")");
	}
	return label;
}
