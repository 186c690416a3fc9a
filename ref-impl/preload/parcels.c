// SPDX-License-Identifier: MIT
#include <string.h>
#include <sys/socket.h>

#include "descriptors.h"
#include "handover.h"
#include "parcels.h"

/* An abstract address: one that starts with a zero byte. */
struct label {
	sa_family_t family;
	char kind[14];
	struct image_identity image;
	uint64_t token;
};

static struct label label_for(uint64_t token)
{
	return (struct label){AF_UNIX, "\0ctfs-parcel", own_image, token};
}

static long token_post(const struct label *label, int token_fd)
{
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))] = {0};
	struct iovec one_byte = {"", 1};
	const struct msghdr message = {.msg_iov = &one_byte,
				       .msg_iovlen = 1,
				       .msg_control = control,
				       .msg_controllen = sizeof(control)};
	struct cmsghdr *part = (struct cmsghdr *)control;
	long fd = kernel(SYS_socket, AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	long result = fd < 0 ? fd : kernel(SYS_connect, fd, label, sizeof(*label));

	*part = (struct cmsghdr){CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS};
	memcpy(CMSG_DATA(part), &token_fd, sizeof(token_fd));
	if (!result)
		result = kernel(SYS_sendmsg, fd, &message, MSG_NOSIGNAL);
	kernel(SYS_close, fd);
	return result < 0 ? result : 0;
}

static long parcel_make(const struct ctu_token *token)
{
	const struct label label = label_for(token->id);
	long fd = kernel(SYS_socket, AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	long err = fd < 0 ? fd : kernel(SYS_bind, fd, &label, sizeof(label));

	if (!err)
		err = kernel(SYS_listen, fd, 0);
	if (!err)
		err = token_post(&label, token->fd);
	if (err)
		kernel(SYS_close, fd);
	return err ? err : fd;
}

long parcel_wrap(int handle)
{
	struct ctu_token token;
	long result;

	/* A child of fork must not be left with the token. */
	lock_take(&current()->lock);
	result = ctu_make_token(fs, CTU_TOKEN_SPAWN, &handle, 1, &token);
	if (!result) {
		result = parcel_make(&token);
		kernel(SYS_close, token.fd);
	}
	lock_release(&current()->lock);
	return result;
}

void parcel_unwrap(int fd)
{
	const struct label ours = label_for(0);
	struct label found = {0};
	socklen_t size = sizeof(found);
	int handle;

	if (kernel(SYS_getsockname, fd, &found, &size) || size != sizeof(found) ||
	    memcmp(&found, &ours, offsetof(struct label, token)) != 0)
		return;
	handle = handle_keep(ctu_token_dup(fs, found.token));
	if (handle < 0 || fd_replace(fd, handle))
		say("%s: cannot open the file that was passed as descriptor %d", program_name, fd);
}
