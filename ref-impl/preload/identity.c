// SPDX-License-Identifier: MIT
/* Whom the process acts for, and its umask. */
#include "calls.h"

long do_umask(struct request *request)
{
	current()->umask = request->arg[0] & 0777;
	return RESULT_PASS;
}

/* The caller frees out->groups. */
static long identity_read(struct ctu_identity *out, long uid, long gid)
{
	long count = kernel(SYS_getgroups, 0, NULL);
	gid_t *groups = memory_alloc(count * sizeof(*groups));

	if (!groups)
		return -ENOMEM;
	count = kernel(SYS_getgroups, count, groups);
	*out = (struct ctu_identity){uid, gid, count > 0 ? count : 0, groups};
	return 0;
}

/* A child of vfork goes on as its parent until exec, since the two have one mount. */
long do_set_identity(struct request *request)
{
	long result = kernel_call(request->number, request->arg);
	struct ctu_identity now;

	if (result < 0 || self.borrower)
		return result;
	if (identity_read(&now, kernel(SYS_setfsuid, -1), kernel(SYS_setfsgid, -1)) ||
	    ctu_set_identity(fs, &now))
		die("out of memory for the process's new identity");
	memory_free((void *)now.groups);
	return result;
}

long identity_access(const struct ctu_at *at, int mode, int flags)
{
	struct ctu_identity real;
	long err;

	if (flags & AT_EACCESS)
		return ctu_faccessat(fs, at, mode, flags & ~AT_EACCESS, NULL);
	err = identity_read(&real, kernel(SYS_getuid, 0), kernel(SYS_getgid, 0));
	if (err)
		return err;
	err = ctu_faccessat(fs, at, mode, flags, &real);
	memory_free((void *)real.groups);
	return err;
}
