/* SPDX-License-Identifier: MIT */
/* The system calls that we take over. table.c says which function serves which. */
#ifndef PRELOAD_CALLS_H
#define PRELOAD_CALLS_H

#include "route.h"

/* Not an errno: the call is the kernel's, just as the program made it. */
#define RESULT_PASS (-513)

/* Closing this succeeds, and so shows that calls are being caught. */
#define SELF_TEST_FD (-0x6374)

/* msync with this flag is how a signal handler comes to mapping_follows(). */
#define MS_FAULTED 0x63740000

/* No real device has this number: it is among the last that Linux gives to virtual file systems. */
#define DEVICE_MINOR 0xfc7f5

struct request {
	long number;
	long arg[6];
	int handle;            /* of the first descriptor that the call's row names */
	int flags;             /* of a call on paths: its AT_ or O_ flags */
	struct route route[2]; /* and its one or two paths */
	struct frame *frame;
};

typedef long call_fn(struct request *request);

/* When a call is looked at. At other times it costs no more than a few instructions. */
enum when {
	NEVER,
	ON_FD,     /* one of its descriptors is on ctFS */
	IF_OPEN,   /* the process has any descriptor on ctFS */
	IF_MAPPED, /* as ON_FD, or the process has mapped a file of ctFS */
	ON_PATH,
	ALWAYS,
};

/* Arguments are counted from 1, so that 0 means none. */
struct call {
	call_fn *run;
	short refusal; /* the errno, if there is no function */
	uint8_t when;
	uint8_t fd[2]; /* for ON_PATH, the directories */
	uint8_t path[2];
	uint8_t flags;
	uint8_t follow;   /* enum follow, of the first path, unless the flags say otherwise */
	bool on_host_too; /* run it wherever the path leads */
};

extern const struct call calls[NR_LIMIT];

bool call_is_ours(long number);
bool call_takes_path(long number);
void call_dispatch(struct frame *frame);

/* Makes a call that may block. A signal ends it with -EINTR or RESULT_RETRY. */
long call_blocking(long number, const long arg[6]);

/* memory.c: 0, or -EFAULT. */
long user_readable(const void *memory, size_t len);
long user_writable(void *memory, size_t len);
long user_put(void *to, const void *from, size_t len);
long user_get(void *to, const void *from, size_t len);

/* file_calls.c */
call_fn do_read, do_write, do_pread, do_pwrite, do_readv, do_writev, do_lseek, do_fstat, do_fstatfs,
	do_ftruncate, do_fallocate, do_fsync, do_nothing, do_getdents, do_fchmod, do_fchown,
	do_flock, do_fcntl, do_ioctl, do_sendmsg;
long stat_put(long err, struct stat *status, void *to);

/* copy.c */
call_fn do_copy_file_range;

/* descriptors.c */
call_fn do_close, do_close_range, do_dup, do_dup2;

/* path_calls.c */
call_fn do_open, do_openat2, do_stat, do_statx, do_statfs, do_access, do_mkdir, do_mknod, do_unlink,
	do_rename, do_link, do_symlink, do_readlink, do_chmod, do_chown, do_truncate, do_utimensat,
	do_utimes, do_utime, do_listxattr, do_socket_path;

/* names.c */
call_fn do_chdir, do_fchdir, do_getcwd;
long name_of_handle(int handle, char name[CTU_PATH_MAX]);

/* mappings.c */
call_fn do_mmap, do_munmap, do_msync, do_mremap, do_mprotect;

/* Whether an access that raised SIGBUS at @addr should be made again. */
bool mapping_follows(void *addr);
extern _Thread_local void *volatile bus_error_inside; /* where a probe has met one */

/* polling.c */
call_fn do_poll, do_select;

/* signals.c */
call_fn do_sigaction, do_sigaltstack;
void signals_start(void);

/* identity.c */
call_fn do_umask, do_set_identity;
long identity_access(const struct ctu_at *at, int mode, int flags);

/* spawn.c */
call_fn do_spawn;
void spawn_finish(struct frame *frame);

/* exec.c */
call_fn do_exec;

#endif
