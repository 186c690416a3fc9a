// SPDX-License-Identifier: MIT
/* Calls on sockets. An address may be a path, and a message may carry descriptors. */
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "calls.h"
#include "parcels.h"

#define MAX_RIGHTS 253         /* in one message, as in Linux */
#define MAX_MESSAGES 1024      /* in one call */
#define MAX_CONTROL (1U << 20) /* bytes; far more than Linux takes by default */

union address {
	struct sockaddr_un un;
	char with_nul[sizeof(struct sockaddr_un) + 1];
};

/* RESULT_PASS if the kernel can have it as it is, 0 if it must have *@out, or an error. */
static long address_route(const void *given, socklen_t size, bool binding, union address *out)
{
	const char *path = out->with_nul + offsetof(struct sockaddr_un, sun_path);
	struct route route;
	struct stat status;
	long err;

	*out = (union address){.with_nul = {0}};
	if (!given || size > sizeof(out->un) || user_get(out, given, size) ||
	    out->un.sun_family != AF_UNIX || !*path)
		return RESULT_PASS;
	err = route_start(&route, AT_FDCWD, path, binding ? FOLLOW_NEVER : FOLLOW);
	if (!err)
		err = route_settle(&route);
	if (err)
		return err;

	if (route.on_ctfs) {
		err = binding ? special_file_refuse(&route)
			      : ctu_fstatat(fs, &route.at, &status, route.at_flags);
		if (!err)
			return -ECONNREFUSED;
		return err == -EEXIST ? -EADDRINUSE : err;
	}
	if (route.host_path == path)
		return RESULT_PASS;
	if (strlen(route.host_path) >= sizeof(out->un.sun_path))
		return -ENAMETOOLONG;
	memcpy(out->un.sun_path, route.host_path, strlen(route.host_path) + 1);
	return 0;
}

static long socket_check(const struct request *request)
{
	if (request->handle == ON_HOST)
		return 0;
	return handle_check(request->handle) ? -EBADF : -ENOTSOCK;
}

/* bind, connect and sendto. */
long do_address(struct request *request)
{
	long *arg = &request->arg[request->number == SYS_sendto ? 4 : 1];
	union address address;
	long err = socket_check(request);

	if (!err)
		err = address_route((const void *)arg[0], arg[1], request->number == SYS_bind,
				    &address);
	if (err)
		return err;
	arg[0] = (long)&address;
	arg[1] = sizeof(address.un);
	return call_blocking(request->number, request->arg);
}

/* Finds where a message has its descriptors, and returns how many. The kernel judges a bad one. */
static int rights_find(const struct msghdr *message, int *places[MAX_RIGHTS])
{
	char *control = message->msg_control;
	size_t size = message->msg_controllen;
	int count = 0;

	if (size > MAX_CONTROL || user_readable(control, size))
		return 0;
	for (size_t at = 0; at + sizeof(struct cmsghdr) <= size;) {
		struct cmsghdr *part = (struct cmsghdr *)(control + at);
		size_t len = part->cmsg_len;

		if (len < sizeof(*part) || len > size - at)
			break;
		if (part->cmsg_level == SOL_SOCKET && part->cmsg_type == SCM_RIGHTS)
			for (size_t i = 0;
			     CMSG_LEN((i + 1) * sizeof(int)) <= len && count < MAX_RIGHTS; i++)
				places[count++] = (int *)CMSG_DATA(part) + i;
		at += CMSG_ALIGN(len);
	}
	return count;
}

static bool has_our_rights(const struct msghdr *message)
{
	int *places[MAX_RIGHTS];

	for (int i = rights_find(message, places) - 1; i >= 0; i--)
		if (handle_of(*places[i]) != ON_HOST)
			return true;
	return false;
}

/* Sends a message whose control data is our own copy, with a parcel for each file of ctFS. */
static long send_with_parcels(long socket, const struct msghdr *message, long flags)
{
	int *places[MAX_RIGHTS], parcels[MAX_RIGHTS];
	int count = rights_find(message, places), made = 0;
	long result = 0;

	for (int i = 0; i < count && result >= 0; i++) {
		int handle = handle_of(*places[i]);

		if (handle == ON_HOST)
			continue;
		result = handle == OUR_OWN ? -EBADF : parcel_wrap(handle);
		if (result >= 0)
			*places[i] = parcels[made++] = (int)result;
	}
	if (result >= 0)
		result = blocking(SYS_sendmsg, socket, message, flags);
	while (made)
		kernel(SYS_close, parcels[--made]);
	return result;
}

/* RESULT_PASS if the message has nothing to do with ctFS. */
static long message_send(long socket, const struct msghdr *given, long flags)
{
	struct msghdr message;
	union address address;
	void *control;
	long result;

	if (user_get(&message, given, sizeof(message)))
		return RESULT_PASS;
	result = address_route(message.msg_name, message.msg_namelen, false, &address);
	if (result && result != RESULT_PASS)
		return result;
	if (!result) {
		message.msg_name = &address;
		message.msg_namelen = sizeof(address.un);
	}
	if (!has_our_rights(&message))
		return result ? result : blocking(SYS_sendmsg, socket, &message, flags);

	control = memory_alloc(message.msg_controllen);
	if (!control)
		return -ENOBUFS;
	message.msg_control = memcpy(control, message.msg_control, message.msg_controllen);
	result = send_with_parcels(socket, &message, flags);
	memory_free(control);
	return result;
}

long do_sendmsg(struct request *request)
{
	const long *arg = request->arg;
	long err = socket_check(request);

	return err ? err : message_send(arg[0], (const struct msghdr *)arg[1], arg[2]);
}

static bool may_concern_ctfs(const struct msghdr *given)
{
	struct msghdr message;
	union address address;

	return !user_get(&message, given, sizeof(message)) &&
	       (has_our_rights(&message) || address_route(message.msg_name, message.msg_namelen,
							  false, &address) != RESULT_PASS);
}

long do_sendmmsg(struct request *request)
{
	const long *arg = request->arg;
	struct mmsghdr *messages = (struct mmsghdr *)arg[1];
	unsigned int count = (unsigned int)arg[2] < MAX_MESSAGES ? arg[2] : MAX_MESSAGES, at = 0;
	long result = socket_check(request);

	if (result)
		return result;
	while (at < count && !may_concern_ctfs(&messages[at].msg_hdr))
		at++;
	if (at == count)
		return RESULT_PASS;

	for (at = 0; at < count; at++) {
		const struct msghdr *message = &messages[at].msg_hdr;
		unsigned int sent;

		result = message_send(arg[0], message, arg[3]);
		if (result == RESULT_PASS)
			result = blocking(SYS_sendmsg, arg[0], message, arg[3]);
		sent = result;
		if (result >= 0)
			result = user_put(&messages[at].msg_len, &sent, sizeof(sent));
		if (result)
			break;
	}
	return at ? at : result;
}

static bool has_room_for_rights(const struct msghdr *given)
{
	struct msghdr message;

	return !user_get(&message, given, sizeof(message)) &&
	       message.msg_controllen >= CMSG_LEN(sizeof(int));
}

static void rights_unwrap(const struct msghdr *message)
{
	int *places[MAX_RIGHTS];
	int count = rights_find(message, places);

	for (int i = 0; i < count; i++)
		parcel_unwrap(*places[i]);
}

/* recvmsg and recvmmsg. A struct mmsghdr starts with a struct msghdr. */
long do_receive(struct request *request)
{
	const struct mmsghdr *messages = (const struct mmsghdr *)request->arg[1];
	bool many = request->number == SYS_recvmmsg;
	unsigned int count = many ? request->arg[2] : 1, at = 0;
	long result = socket_check(request);

	if (result)
		return result;
	count = count < MAX_MESSAGES ? count : MAX_MESSAGES;
	while (at < count && !has_room_for_rights(&messages[at].msg_hdr))
		at++;
	if (at == count)
		return RESULT_PASS;

	result = call_blocking(request->number, request->arg);
	for (at = 0; result >= 0 && at < (many ? result : 1); at++)
		rights_unwrap(&messages[at].msg_hdr);
	return result;
}
