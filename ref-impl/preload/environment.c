// SPDX-License-Identifier: MIT
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "environment.h"
#include "handover.h"
#include "launch.h"
#include "tls_room.h"

#define OUR_VARIABLES 5
#define SHORT_TEXT 64

static const char *library_path(void)
{
	return library_setting + sizeof(LIBRARY_VARIABLE);
}

/* What follows "@name=" in @setting, or NULL. */
static const char *setting_value(const char *setting, const char *name)
{
	size_t len = strlen(name);

	return strncmp(setting, name, len) == 0 && setting[len] == '=' ? setting + len + 1 : NULL;
}

/* The value of a list of paths, less this library. */
static const char *list_of(const struct environment *environment, const char *name)
{
	size_t len = strlen(library_path());
	const char *list = "";

	for (long i = 0; i < environment->count; i++)
		if (setting_value(environment->given[i], name))
			list = setting_value(environment->given[i], name);
	if (strncmp(list, library_path(), len) == 0 && (!list[len] || list[len] == ':'))
		return list + len + (list[len] == ':');
	return list;
}

/*
 * A library that the dynamic linker cannot read earns only a warning, and the program runs. Unlike
 * open, access does not count the capabilities that exec is about to drop.
 */
long environment_prepare(struct environment *environment, const struct program *binary)
{
	environment->early = binary->needs_us_early ||
			     paths_reach_ctfs(list_of(environment, "LD_LIBRARY_PATH"), ":;") ||
			     paths_reach_ctfs(list_of(environment, "LD_PRELOAD"), ": ");
	if (kernel(SYS_access, library_path(), R_OK)) {
		say("%s cannot run on ctFS: this user cannot read %s", binary->name,
		    library_path());
		return -EPERM;
	}
	if (!strpbrk(library_path(), PRELOAD_SEPARATORS))
		return 0;
	environment->library_fd = kernel(SYS_open, library_path(), O_RDONLY);
	return environment->library_fd < 0 ? environment->library_fd : 0;
}

static size_t list_size(const struct environment *environment)
{
	return (environment->count + OUR_VARIABLES + 2) * sizeof(char *);
}

size_t environment_size(const struct environment *environment)
{
	return list_size(environment) + strlen(library_path()) + 5 * SHORT_TEXT +
	       strlen(list_of(environment, TUNABLES_VARIABLE)) +
	       strlen(list_of(environment, loading_variable(false))) +
	       strlen(list_of(environment, loading_variable(true)));
}

static bool is_ours(const char *setting)
{
	static const char *const names[OUR_VARIABLES] = {"LD_PRELOAD", "LD_AUDIT", MOUNT_VARIABLE,
							 LIBRARY_VARIABLE, HANDOVER_VARIABLE};

	for (int i = 0; i < OUR_VARIABLES; i++)
		if (setting_value(setting, names[i]))
			return true;
	return tls_room_wanted && setting_value(setting, TUNABLES_VARIABLE);
}

void environment_make(const struct environment *environment, const char **envp)
{
	const char *ours = loading_variable(environment->early);
	const char *other = loading_variable(!environment->early);
	char *text = (char *)envp + list_size(environment);

	for (long i = 0; i < environment->count; i++)
		if (!is_ours(environment->given[i]))
			*envp++ = environment->given[i];
	*envp++ = mount_setting;
	*envp++ = library_setting;
	*envp++ = text;
	text += sprintf(text, HANDOVER_VARIABLE "=%ld", environment->handover_fd) + 1;
	if (tls_room_wanted) {
		const char *own = list_of(environment, TUNABLES_VARIABLE);

		*envp++ = text;
		text += sprintf(text, TUNABLES_VARIABLE "=" TLS_ROOM_TUNABLE "=%zu%s%s",
				tls_room_wanted, *own ? ":" : "", own) +
			1;
	}
	if (*list_of(environment, other)) {
		*envp++ = text;
		text += sprintf(text, "%s=%s", other, list_of(environment, other)) + 1;
	}

	*envp = text;
	if (environment->library_fd >= 0)
		text += sprintf(text, "%s=" OWN_FD_DIRECTORY "%ld", ours, environment->library_fd);
	else
		text += sprintf(text, "%s=%s", ours, library_path());
	if (*list_of(environment, ours))
		sprintf(text, ":%s", list_of(environment, ours));
}
