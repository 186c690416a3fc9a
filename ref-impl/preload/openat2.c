// SPDX-License-Identifier: MIT
/*
 * openat2 is openat with rules for the walk. libctu knows none of them, so a stretch on ctFS is
 * first walked here, a name at a time, and libctu is given a path with no link and no ".." in it.
 */
#include <string.h>

#include "calls.h"

#define NO_CROSSING 0x01U
#define NO_MAGIC_LINKS 0x02U
#define NO_LINKS 0x04U
#define BENEATH 0x08U
#define IN_ROOT 0x10U
#define SCOPED (BENEATH | IN_ROOT)

struct how {
	uint64_t flags, mode, rules;
};

struct walk {
	struct route *route;
	uint64_t rules;
	char done[CTU_PATH_MAX];
	size_t len; /* of `done`, which is "." or starts with "./" */
	char todo[2 * CTU_PATH_MAX];
	char *rest;
};

static void walk_back(struct walk *walk)
{
	const char *slash = memrchr(walk->done, '/', walk->len);

	walk->len = slash ? slash - walk->done : 1;
	walk->done[walk->len] = '\0';
}

static long walk_add(struct walk *walk, const char *name, size_t len)
{
	if (walk->len + 1 + len >= sizeof(walk->done))
		return -ENAMETOOLONG;
	walk->done[walk->len++] = '/';
	*(char *)mempcpy(walk->done + walk->len, name, len) = '\0';
	walk->len += len;
	return 0;
}

/* The length of the target of `done`, or -EINVAL if it is no link. */
static long walk_look(struct walk *walk, char target[CTU_PATH_MAX])
{
	const struct ctu_at at = {walk->route->at.dir, walk->done, walk->route->outside};

	return ctu_readlinkat(fs, &at, target, CTU_PATH_MAX);
}

/* For "." and "..", which are looked up in a directory like any name. */
static long walk_dots(struct walk *walk, bool up)
{
	char unused[CTU_PATH_MAX];
	long err = walk_add(walk, ".", 1);

	if (!err)
		err = walk_look(walk, unused);
	if (err != -EINVAL)
		return err;
	walk_back(walk);
	if (up && walk->len == 1 && (walk->rules & BENEATH))
		return -EXDEV;
	if (up)
		walk_back(walk);
	return 0;
}

static long walk_name(struct walk *walk, const char *name, size_t len)
{
	bool last = !walk->rest[strspn(walk->rest, "/")];
	enum follow follow = walk->route->follow;
	char target[CTU_PATH_MAX];
	long size = walk_add(walk, name, len);

	if (size || (last && follow != FOLLOW && (follow == FOLLOW_NEVER || !*walk->rest)))
		return size;
	size = walk_look(walk, target);
	if (size < 0)
		return size == -EINVAL || (size == -ENOENT && last) ? 0 : size;

	if ((walk->rules & NO_LINKS) || ++walk->route->links > CTU_SYMLOOP_MAX)
		return -ELOOP;
	if (*target == '/' && (walk->rules & BENEATH))
		return -EXDEV;
	if (size > walk->rest - walk->todo)
		return -ENAMETOOLONG;
	walk->rest = memcpy(walk->rest - size, target, size);
	do
		walk_back(walk);
	while (*target == '/' && walk->len > 1);
	return 0;
}

/* Checks a stretch on ctFS against the rules. Within a scope, it also rewrites the route. */
static long route_obey(struct route *route, uint64_t rules)
{
	struct walk walk = {.route = route, .rules = rules, .done = ".", .len = 1};
	size_t size = strlen(route->at.path) + 1;
	long err = 0;

	walk.rest = memcpy(walk.todo + sizeof(walk.todo) - size, route->at.path, size);
	while (!err && walk.rest[strspn(walk.rest, "/")]) {
		const char *name = walk.rest + strspn(walk.rest, "/");
		size_t len = strcspn(name, "/");

		walk.rest += name + len - walk.rest;
		if ((rules & SCOPED) && len <= 2 && strncmp(name, "..", len) == 0)
			err = walk_dots(&walk, len == 2);
		else
			err = walk_name(&walk, name, len);
	}
	if (!(rules & SCOPED))
		return err == -CTU_ELEFT ? 0 : err;
	if (!err && *walk.rest)
		err = walk_add(&walk, "", 0);
	route->at.path = memcpy(route->text, walk.done, walk.len + 1);
	return err;
}

/* Checks how a route has come from the host, after it had followed @links links. */
static long arrival_check(const struct route *route, uint64_t rules, int links)
{
	bool by_magic_link = route->at.dir != CTU_ROOT;

	if ((by_magic_link && (rules & (NO_LINKS | NO_MAGIC_LINKS))) ||
	    (route->links > links && (rules & NO_LINKS)))
		return -ELOOP;
	return (rules & NO_CROSSING) || (by_magic_link && (rules & SCOPED)) ? -EXDEV : 0;
}

static long route_follow(struct request *request, const struct how *how, bool from_host)
{
	struct route *route = request->route;
	uint64_t rules = how->rules;
	long result = from_host ? arrival_check(route, rules, 0) : 0;

	if (from_host)
		rules &= ~IN_ROOT; /* which is the host's own */
	while (!result && route->on_ctfs) {
		int links;

		if (how->flags > UINT32_MAX)
			return -EINVAL;
		if (rules & (SCOPED | NO_LINKS))
			result = route_obey(route, rules);
		if (!result)
			result = do_open(request);
		if (result != -CTU_ELEFT)
			return result;
		if (rules & (SCOPED | NO_CROSSING))
			return -EXDEV;
		links = route->links + 1;
		result = route_leave(route);
		if (!result && route->on_ctfs)
			result = arrival_check(route, rules, links);
	}
	return result ? result
		      : blocking(NR_openat2, route->host_dir, route->host_path, how, sizeof(*how));
}

static bool is_host_root(int dir)
{
	struct stat status = {0}, root = {0};

	return !kernel(SYS_newfstatat, dir, "", &status, AT_EMPTY_PATH) &&
	       !kernel(SYS_stat, "/", &root) && status.st_dev == root.st_dev &&
	       status.st_ino == root.st_ino;
}

long do_openat2(struct request *request)
{
	const char *path = (const char *)request->arg[1];
	int dir = (int)request->arg[0];
	bool from_host = (dir == AT_FDCWD ? current()->cwd : handle_of(dir)) == ON_HOST;
	long len = entry_probe_length(path, CTU_PATH_MAX);
	struct how how;
	/* The kernel checks the structure before it finds that there is no such directory. */
	long err = kernel(NR_openat2, -1, "name", request->arg[2], request->arg[3]);

	if (err != -EBADF || len <= 0 || len == CTU_PATH_MAX ||
	    user_get(&how, (const void *)request->arg[2], sizeof(how)))
		return RESULT_PASS;
	if ((how.rules & SCOPED) && from_host && !is_host_root(dir))
		return RESULT_PASS;
	if (*path == '/' && (how.rules & BENEATH))
		return -EXDEV;
	if (*path == '/' && (how.rules & IN_ROOT))
		path = path[strspn(path, "/")] ? path + strspn(path, "/") : ".";

	request->number = SYS_openat;
	request->flags = (int)how.flags;
	request->arg[3] = (long)how.mode;
	err = route_start(request->route, dir, path, open_follows(request->flags));
	if (err || !request->route->on_ctfs)
		return err ? err : RESULT_PASS;
	return route_follow(request, &how, from_host || *path == '/');
}
