// SPDX-License-Identifier: MIT
#include <stdarg.h>
#include <stdio.h>

#include "check.h"

void check_problem(struct check *check, const char *format, ...)
{
	char text[200];
	va_list args;

	check->census->problems++;
	if (!check->report)
		return;
	va_start(args, format);
	(void)vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	check->report(check->context, text);
}
