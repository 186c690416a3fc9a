// SPDX-License-Identifier: MIT
#include <linux/magic.h>
#include <stdlib.h>
#include <string.h>

#include "descriptors.h"
#include "launch.h"
#include "route.h"

#define MOUNT_NAME (&MOUNT_POINT[1])
#define MOUNT_NAME_LEN (sizeof(MOUNT_POINT) - 2)
#define NO_SYMLINKS 4 /* of openat2 */

/* A walk on the host. `done` holds no link but those of /proc, which only the kernel can follow. */
struct walk {
	struct route *route;
	char done[CTU_PATH_MAX + CTU_NAME_MAX + 2];
	size_t parent_len; /* of `done` without its last name */
	char todo[2 * CTU_PATH_MAX];
	char *rest;
};

static bool starts_with_mount_name(const char *path)
{
	return strncmp(path, MOUNT_NAME, MOUNT_NAME_LEN) == 0 &&
	       (path[MOUNT_NAME_LEN] == '/' || !path[MOUNT_NAME_LEN]);
}

static bool has_mount_name(const char *path)
{
	for (const char *name = path; name; name = strchr(name, '/')) {
		name += *name == '/';
		if (starts_with_mount_name(name))
			return true;
	}
	return false;
}

static const char *skip_slashes(const char *path)
{
	while (*path == '/')
		path++;
	return path;
}

static void route_enter(struct route *route, int handle, const char *path)
{
	route->on_ctfs = true;
	route->at = (struct ctu_at){handle, path, route->outside};
	route->outside[0] = '\0';
}

/* One call that spares most of the host's paths a walk. O_DIRECTORY often spares the close, too. */
static bool may_have_links(const struct route *route)
{
	const uint64_t how[3] = {O_PATH | O_DIRECTORY | O_CLOEXEC, 0, NO_SYMLINKS};
	long fd = kernel(NR_openat2, route->host_dir, route->host_path, how, sizeof(how));

	if (fd >= 0)
		kernel(SYS_close, fd);
	return fd < 0 && fd != -ENOENT && fd != -ENOTDIR && fd != -EACCES;
}

static bool walk_parent_is(struct walk *walk, const char *other_path)
{
	char kept = walk->done[walk->parent_len];
	struct stat parent = {0}, other = {0};
	long err;

	walk->done[walk->parent_len] = '\0';
	err = kernel(SYS_newfstatat, walk->route->host_dir, walk->done, &parent, AT_EMPTY_PATH);
	walk->done[walk->parent_len] = kept;
	return !err && !kernel(SYS_stat, other_path, &other) && parent.st_dev == other.st_dev &&
	       parent.st_ino == other.st_ino;
}

static bool walk_is_in_proc(const struct walk *walk)
{
	static dev_t proc_device;
	struct stat status = {0};

	if (!proc_device && !kernel(SYS_lstat, PLACEHOLDER_PATH, &status))
		proc_device = status.st_dev;
	return !kernel(SYS_newfstatat, walk->route->host_dir, walk->done, &status,
		       AT_SYMLINK_NOFOLLOW) &&
	       status.st_dev == proc_device;
}

/* The handle that a link of /proc stands for, or ON_HOST. */
static int walk_own_link(struct walk *walk)
{
	const char *name = walk->done + walk->parent_len;
	int handle;

	if (strcmp(name, "cwd") == 0 || strcmp(name, "exe") == 0) {
		if (!walk_parent_is(walk, "/proc/self") &&
		    !walk_parent_is(walk, "/proc/thread-self"))
			return ON_HOST;
		return *name == 'c' ? current()->cwd : current()->binary;
	}
	handle = *name >= '0' && *name <= '9' ? handle_of(strtol(name, NULL, 10)) : ON_HOST;
	if (handle >= 0 &&
	    (walk_parent_is(walk, "/proc/self/fd") || walk_parent_is(walk, "/proc/thread-self/fd")))
		return handle;
	return ON_HOST;
}

static long walk_enter(struct walk *walk, int handle)
{
	struct route *route = walk->route;
	const char *rest = skip_slashes(walk->rest);

	if (!*rest && handle == CTU_ROOT)
		rest = "/";
	else if (!*rest && *walk->rest)
		rest = ".";
	else if (!*rest)
		route->at_flags = AT_EMPTY_PATH;
	if (strlen(rest) >= CTU_PATH_MAX)
		return -ENAMETOOLONG;
	route_enter(route, handle, memcpy(route->text, rest, strlen(rest) + 1));
	return 0;
}

/* Moves the next name from `rest` to `done`. False at the end, or where the kernel will fail. */
static bool walk_next_name(struct walk *walk)
{
	size_t at = strlen(walk->done), len;

	if (*walk->rest == '/' && (!at || walk->done[at - 1] != '/'))
		walk->done[at++] = '/';
	walk->rest += strspn(walk->rest, "/");
	len = strcspn(walk->rest, "/");
	if (!len || len > CTU_NAME_MAX || at > CTU_PATH_MAX)
		return false;
	walk->parent_len = at;
	memcpy(walk->done + at, walk->rest, len);
	walk->done[at + len] = '\0';
	walk->rest += len;
	return true;
}

static bool walk_follows(const struct walk *walk)
{
	return *skip_slashes(walk->rest) || walk->route->follow == FOLLOW ||
	       (walk->route->follow == FOLLOW_IF_SLASH && *walk->rest);
}

static long walk_expand(struct walk *walk, const char *target, size_t len)
{
	if (++walk->route->links > CTU_SYMLOOP_MAX)
		return -ELOOP;
	if (len > (size_t)(walk->rest - walk->todo))
		return -ENAMETOOLONG;
	walk->rest = memcpy(walk->rest - len, target, len);
	walk->done[*target == '/' ? 0 : walk->parent_len] = '\0';
	return 0;
}

static long route_walk_host(struct route *route)
{
	size_t size = strlen(route->host_path) + 1;
	char target[CTU_PATH_MAX] = "";
	struct walk walk;
	long err = 0;

	walk.route = route;
	walk.done[0] = '\0';
	walk.rest = memcpy(walk.todo + sizeof(walk.todo) - size, route->host_path, size);

	while (!err && walk_next_name(&walk)) {
		long len;

		if (starts_with_mount_name(walk.done + walk.parent_len) &&
		    walk_parent_is(&walk, "/"))
			return walk_enter(&walk, CTU_ROOT);
		len = kernel(SYS_readlinkat, route->host_dir, walk.done, target, sizeof(target));
		if (len == -EINVAL)
			continue;
		if (len <= 0)
			break;
		if (walk_is_in_proc(&walk)) {
			int handle = walk_own_link(&walk);

			if (handle >= 0 && walk_follows(&walk))
				return walk_enter(&walk, handle);
			route->link_to = handle;
		} else if (walk_follows(&walk)) {
			err = walk_expand(&walk, target, len);
		}
	}
	return err;
}

static long route_from_host(struct route *route)
{
	const char *path = route->host_path;

	route->on_ctfs = false;
	if (!path || !*path)
		return 0;
	if (*path == '/' && starts_with_mount_name(path + 1)) {
		path += sizeof(MOUNT_POINT) - 1;
		route_enter(route, CTU_ROOT, *path ? path : "/");
		return 0;
	}
	return has_mount_name(path) || may_have_links(route) ? route_walk_host(route) : 0;
}

long route_start(struct route *route, int dir, const char *path, enum follow follow)
{
	int handle = dir == AT_FDCWD ? current()->cwd : handle_of(dir);

	route->at_flags = 0;
	route->host_dir = dir;
	route->host_path = path;
	route->link_to = ON_HOST;
	route->follow = follow;
	route->links = 0;
	if (handle == ON_HOST || (path && *path == '/'))
		return route_from_host(route);
	if (handle == OUR_OWN)
		return -EBADF;
	route_enter(route, handle, path);
	return 0;
}

/* The mount point's parent is the root, and the root's parent is the root again. */
long route_leave(struct route *route)
{
	const char *rest = route->outside + (route->outside[0] == '/' ? 0 : 2);

	if (++route->links > CTU_SYMLOOP_MAX)
		return -ELOOP;
	rest = *rest ? rest : "/.";
	route->host_path = memcpy(route->text, rest, strlen(rest) + 1);
	route->host_dir = AT_FDCWD;
	return route_from_host(route);
}

long route_settle(struct route *route)
{
	int flags = route_flags(route) | AT_EMPTY_PATH;
	struct stat status;
	long err = 0;

	while (!err && route->on_ctfs && ctu_fstatat(fs, &route->at, &status, flags) == -CTU_ELEFT)
		err = route_leave(route);
	return err;
}

bool path_enters_ctfs(int dir, const char *path)
{
	long len = entry_probe_length(path, CTU_PATH_MAX);
	struct route route;

	return len >= 0 && len < CTU_PATH_MAX && !route_start(&route, dir, path, FOLLOW) &&
	       route.on_ctfs;
}

int route_open(const struct route *route, int flags, mode_t mode)
{
	const struct ctu_at itself = {.dir = route->at.dir};

	if (route->at_flags)
		return ctu_openat(fs, &itself, flags & ~O_CREAT, 0);
	return ctu_openat(fs, &route->at, flags, mode);
}
