// SPDX-License-Identifier: MIT
/* Takes a system call to its function, to the kernel, or to both in turn as its path crosses over.
 */
#include <string.h>

#include "mappings.h"

long call_blocking(long number, const long arg[6])
{
	return entry_blocking_call(number, arg, &self.deferred);
}

static long dispatch_plain(const struct call *call, struct request *request)
{
	request->handle = call->fd[0] ? handle_of(request->arg[call->fd[0] - 1]) : ON_HOST;
	if (request->handle == OUR_OWN && call->when == ON_FD)
		return -EBADF;
	return call->run ? call->run(request) : -call->refusal;
}

static enum follow follow_of(const struct call *call, const struct request *request)
{
	int flags = request->flags;

	switch (request->number) {
	case SYS_open:
	case SYS_openat:
		return open_follows(flags);
	case SYS_linkat:
		return flags & AT_SYMLINK_FOLLOW ? FOLLOW : FOLLOW_IF_SLASH;
	default:
		return call->follow == FOLLOW && (flags & AT_SYMLINK_NOFOLLOW) ? FOLLOW_IF_SLASH
									       : call->follow;
	}
}

static long path_start(const struct call *call, struct request *request, int index)
{
	const char *path = (const char *)request->arg[call->path[index] - 1];
	int dir = call->fd[index] ? (int)request->arg[call->fd[index] - 1] : AT_FDCWD;
	bool sets_times = request->number == SYS_utimensat || request->number == SYS_futimesat;
	bool gets_status = request->number == SYS_newfstatat || request->number == SYS_statx;

	if (!path && gets_status && (request->flags & AT_EMPTY_PATH)) {
		path = "";
	} else if (path || !sets_times || dir == AT_FDCWD) {
		long len = path ? entry_probe_length(path, CTU_PATH_MAX) : -EFAULT;

		if (!path && !call->run)
			return RESULT_PASS; /* To acct and fanotify_mark, it has a meaning. */
		if (len < 0 || len == CTU_PATH_MAX)
			return len < 0 ? len : -ENAMETOOLONG;
	}
	return route_start(&request->route[index], dir, path,
			   index ? FOLLOW_NEVER : follow_of(call, request));
}

static long paths_on_host(const struct call *call, struct request *request, int count)
{
	bool changed = false;

	for (int i = 0; i < count; i++) {
		if (request->route[i].host_path != request->route[i].text)
			continue;
		request->arg[call->path[i] - 1] = (long)request->route[i].text;
		changed = true;
	}
	if (call->on_host_too && call->run) {
		long result = call->run(request);

		if (result != RESULT_PASS)
			return result;
	}
	return changed ? call_blocking(request->number, request->arg) : RESULT_PASS;
}

static long path_refuse(const struct call *call, struct route *route)
{
	struct stat status;
	long err = ctu_fstatat(fs, &route->at, &status, route_flags(route) | AT_EMPTY_PATH);

	return err ? err : -call->refusal;
}

static long paths_settle(struct route *route)
{
	long err = route_settle(&route[0]);

	if (!err)
		err = route_settle(&route[1]);
	return !err && route[0].on_ctfs != route[1].on_ctfs ? -EXDEV : err;
}

static long dispatch_paths(const struct call *call, struct request *request)
{
	int count = call->path[1] ? 2 : 1;
	struct route *route = request->route;
	long result = 0;

	request->flags = call->flags ? (int)request->arg[call->flags - 1] : 0;
	for (int i = 0; i < count && !result; i++)
		result = path_start(call, request, i);

	while (!result) {
		if (count == 2 && route[0].on_ctfs != route[1].on_ctfs) {
			result = paths_settle(route);
			continue;
		}
		if (!route[0].on_ctfs) {
			result = paths_on_host(call, request, count);
			break;
		}
		result = call->run ? call->run(request) : path_refuse(call, route);
		if (result != -CTU_ELEFT)
			break;
		result = 0;
		for (int i = 0; i < count && !result; i++)
			if (route[i].outside[0])
				result = route_leave(&route[i]);
	}
	return result;
}

static long dispatch(const struct call *call, struct request *request)
{
	return (call->when == ON_PATH ? dispatch_paths : dispatch_plain)(call, request);
}

static long dispatch_beside_mappings(const struct call *call, struct request *request)
{
	long result;

	fault_inside.number = 0;
	result = buffers_prepare(call, request);
	if (result == RESULT_PASS && needs_a_look(call, request->frame))
		result = dispatch(call, request);
	if (result == -EFAULT && mapping_mend_probe())
		result = RESULT_RETRY;
	/* No mapping may change between the making of a child's token and its fork. */
	if (call->run != do_spawn)
		ctu_mappings_refresh(fs);
	return result;
}

void call_dispatch(struct frame *frame)
{
	const struct call *call = &calls[(uint32_t)frame->rax];
	int *errno_place = &errno, kept_errno = *errno_place;
	struct request request;
	long result;

	request.number = (uint32_t)frame->rax;
	request.frame = frame;
	memcpy(request.arg, frame->arg, sizeof(request.arg));
	result = (has_mapped ? dispatch_beside_mappings : dispatch)(call, &request);
	*errno_place = kept_errno;

	if (result == RESULT_PASS)
		frame->resume = RESUME_IN_KERNEL;
	else
		frame_finish(frame, result);
}
