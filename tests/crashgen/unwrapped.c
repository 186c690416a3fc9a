// SPDX-License-Identifier: MIT
/* Must not link: no hook would report what this call reads. */
#include <string.h>

size_t unwrapped(const char *text)
{
	return strspn(text, "/");
}
