// SPDX-License-Identifier: MIT
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

#include "state.h"
#include "tls_room.h"

#define USUAL_ROOM 1024 /* glibc leaves more than this, after ourselves and our libc */
#define MAX_SEGMENTS 32

size_t tls_room_wanted;

static char **arguments; /* NULL once it is too late to start again */
static size_t room, needed;

void tls_room_start(char **argv, size_t asked)
{
	char *tunables = asked ? getenv(TUNABLES_VARIABLE) : NULL;
	const char *rest = tunables ? strchr(tunables, ':') : NULL;

	/* A linker that was run by name has taken its own arguments out. */
	arguments = getauxval(AT_BASE) ? argv : NULL;
	room = asked ? asked : USUAL_ROOM;
	if (rest)
		memmove(tunables, rest + 1, strlen(rest + 1) + 1);
	else if (tunables)
		unsetenv(TUNABLES_VARIABLE);
}

static size_t tls_size_of(const char *path)
{
	long fd = as_program(SYS_open, path, O_RDONLY | O_CLOEXEC);
	Elf64_Phdr segments[MAX_SEGMENTS] = {0};
	Elf64_Ehdr header = {0};

	as_program(SYS_pread64, fd, &header, sizeof(header), 0);
	as_program(SYS_pread64, fd, segments, sizeof(segments), header.e_phoff);
	as_program(SYS_close, fd);
	for (int i = 0; i < header.e_phnum && i < MAX_SEGMENTS; i++)
		if (segments[i].p_type == PT_TLS)
			return segments[i].p_memsz + segments[i].p_align;
	return 0;
}

void tls_room_count(const char *path)
{
	if (!arguments || !strchr(path, '/'))
		return;
	needed += tls_size_of(path);
	if (needed <= room)
		return;
	tls_room_wanted = needed + USUAL_ROOM;
	as_program(SYS_execve, "/proc/self/exe", arguments, environ);
	tls_room_wanted = 0;
	arguments = NULL; /* The linker may yet find room, and says so if it does not. */
}

/* The first time that the linker says this, it has loaded all of the start-up libraries. */
__attribute__((visibility("default"))) void la_activity(uintptr_t *cookie, unsigned int what)
{
	(void)cookie;
	if (what == LA_ACT_CONSISTENT)
		arguments = NULL;
}
