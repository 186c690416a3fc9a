// SPDX-License-Identifier: MIT
/* A program's start: mount the image, take over what the last program left, and catch calls. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "calls.h"
#include "ctu_env.h"
#include "descriptors.h"
#include "environment.h"
#include "handover.h"
#include "launch.h"
#include "masks.h"
#include "net.h"
#include "patch.h"
#include "tls_room.h"
#include "tools/tool.h"

#define SETTING_SIZE (CTU_PATH_MAX + 64)
#define LIBRARY_ROOM (768UL << 20)
#define LONGEST_WAIT_NS 20000000 /* the death of a lock's owner wakes nobody */

struct ctu_fs *fs;
struct process *own_process;
struct image_identity own_image;
char mount_setting[SETTING_SIZE], library_setting[SETTING_SIZE];
const char *first_library_path, *program_name;

void say(const char *format, ...)
{
	char line[2 * CTU_PATH_MAX] = "ctfs: ";
	size_t len = strlen(line);
	va_list args;

	va_start(args, format);
	(void)vsnprintf(line + len, sizeof(line) - len - 1, format, args);
	va_end(args);
	len = strlen(line);
	line[len++] = '\n';
	if (fs && handle_of(STDERR_FILENO) >= 0)
		ctu_write(fs, handle_of(STDERR_FILENO), line, len);
	else
		kernel(SYS_write, STDERR_FILENO, line, len);
}

void give_up(void)
{
	for (;;)
		kernel(SYS_exit_group, TOOL_COULD_NOT_RUN);
}

static void *env_alloc(void *context, size_t size)
{
	(void)context;
	return memory_alloc(size);
}

static void env_free(void *context, void *memory)
{
	(void)context;
	memory_free(memory);
}

/* Unlike libctu's own, this also ends for a signal that came just before it. */
static int env_wait(void *context, uint32_t *word, uint32_t value)
{
	const struct timespec limit = {.tv_nsec = LONGEST_WAIT_NS};
	long err = blocking(SYS_futex, word, FUTEX_WAIT, value, &limit);

	(void)context;
	return err == -EINTR || err == RESULT_RETRY ? -EINTR : 0;
}

/* Copied, as a program may overwrite its environment. Returns the value. */
static const char *setting_keep(char setting[SETTING_SIZE], const char *name)
{
	const char *value = getenv(name);

	if (!value || strlen(name) + 1 + strlen(value) >= SETTING_SIZE)
		die("%s is not set: start programs with ctfs-run or `ctfs-harness exec`", name);
	stpcpy(stpcpy(stpcpy(setting, name), "="), value);
	return value;
}

/* Closes the descriptor by which we were loaded, if any, and takes it out of its list. */
static void library_close(bool early)
{
	char *list = getenv(loading_variable(early)), *rest;

	if (!list || !strpbrk(library_setting, PRELOAD_SEPARATORS) ||
	    strncmp(list, OWN_FD_DIRECTORY, strlen(OWN_FD_DIRECTORY)) != 0)
		return;
	kernel(SYS_close, strtol(list + strlen(OWN_FD_DIRECTORY), &rest, 10));
	rest += *rest == ':';
	memmove(list, rest, strlen(rest) + 1);
}

/* NULL in the launcher, which is the first to have this library. */
static struct handover *handover_read(void)
{
	const char *value = getenv(HANDOVER_VARIABLE);
	long fd = value ? strtol(value, NULL, 10) : -1;
	struct handover *handover;
	int size = 0;

	if (!value)
		return NULL;
	unsetenv(HANDOVER_VARIABLE);
	kernel(SYS_ioctl, fd, FIONREAD, &size);
	handover = size >= (int)sizeof(*handover) ? memory_alloc(size) : NULL;
	if (!handover || kernel(SYS_read, fd, handover, size) != size ||
	    (size_t)size != sizeof(*handover) + handover->count * sizeof(*handover->open))
		die("cannot read the list of inherited files that " HANDOVER_VARIABLE " names");
	kernel(SYS_close, fd);
	return handover;
}

/* A child of vfork gives several descriptors one handle. */
static void handover_take(const struct handover *handover)
{
	uint64_t taken[CTU_OPEN_MAX / 64] = {0};

	own_process->cwd = handover->cwd;
	own_process->binary = handover->binary;
	if (handover->name[0])
		kernel(SYS_prctl, PR_SET_NAME, handover->name);
	for (int i = 0; i < handover->count; i++) {
		int handle = handover->open[i].handle;
		bool again = taken[handle / 64] >> handle % 64 & 1;

		taken[handle / 64] |= 1ULL << handle % 64;
		if (again)
			handle = ctu_dup(fs, handle);
		if (handle < 0)
			die("cannot take over descriptor %d (errno %d)", handover->open[i].fd,
			    -handle);
		fd_assign(handover->open[i].fd, handle);
	}
}

static void image_identify(const char *path, const struct handover *handover)
{
	struct stat status = {0};
	long err = kernel(SYS_stat, path, &status);

	if (err && err != -ENOENT)
		return; /* The mount says why. */
	own_image = (struct image_identity){status.st_dev, status.st_ino};
	if (handover && (handover->image.device != own_image.device ||
			 handover->image.inode != own_image.inode))
		die("%s: the image was moved or replaced while in use", path);
}

static void image_mount(const void *argument)
{
	const char *setting = setting_keep(mount_setting, MOUNT_VARIABLE);
	const struct handover *handover = argument;
	struct ctu_env env = *ctu_env_host();
	struct ctu_mount_options options = {
		.env = &env,
		.token = handover && handover->token.fd >= 0 ? &handover->token : NULL,
		.lowest_host_fd = fds_lowest_own(),
	};
	struct ctu_error error;
	char *rest;

	env.alloc = env_alloc;
	env.free = env_free;
	env.wait = env_wait;
	options.mode = strtoul(setting, &rest, 10);
	options.flags = *rest == ',' ? strtoul(rest + 1, &rest, 10) : 0;
	if (*rest++ != ',')
		die(MOUNT_VARIABLE " is not MODE,FLAGS,IMAGE");
	options.flags |= CTU_MOUNT_FAULTS;
	if (!handover)
		options.flags &= ~CTU_MOUNT_PREFAULT;
	image_identify(rest, handover);
	if (ctu_mount(rest, &options, &fs, &error))
		die("%s: %s", rest, error.message);
}

/* We are linked to be initialised first, even before libc has set `environ`. */
__attribute__((constructor(101))) static void find_environment(int argc, char **argv, char **envp)
{
	(void)argc;
	(void)argv;
	if (!environ)
		environ = envp;
}

__attribute__((constructor)) static void start(int argc, char **argv)
{
	int kept_errno = errno;
	struct handover *handover;
	long room = -1;
	bool early;

	program_name = argc ? argv[0] : "the program";
	if (has_other_threads())
		die("%s cannot run on ctFS: a library that is initialised before ours has started "
		    "a thread, whose calls would go unseen. Set LD_LIBRARY_PATH=" MOUNT_POINT
		    ", which makes ours the first",
		    program_name);
	own_process = pages_map(sizeof(*own_process));
	if (!own_process)
		die("out of memory");
	own_process->cwd = own_process->last_cwd = own_process->binary = ON_HOST;
	own_process->umask = kernel(SYS_umask, 0);
	kernel(SYS_umask, own_process->umask);

	setting_keep(library_setting, LIBRARY_VARIABLE);
	handover = handover_read();
	early = handover && handover->early;
	library_close(early);
	if (early)
		tls_room_start(argv, handover->tls_room);
	first_library_path = getenv("LD_LIBRARY_PATH");
	/* The image must not come between us and the program's libc, which a jump has to reach. */
	if (early)
		room = kernel(SYS_mmap, 0, LIBRARY_ROOM, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS,
			      -1);
	signals_guard(image_mount, handover);
	if (room >= 0)
		kernel(SYS_munmap, room, LIBRARY_ROOM);
	fds_start();
	size_limit_update();
	if (handover)
		handover_take(handover);

	signals_start(handover ? handover->ignored : 0);
	mask_take_back();
	patch_process(handover ? &handover->plan : NULL, early);
	net_spread(false);
	errno = kept_errno;
}
