/* SPDX-License-Identifier: MIT */
/*
 * The rest of libctu: what it takes to stand in for the kernel under an unmodified program.
 *
 * The conventions are those of ctu.h. No call is safe in a signal handler that has interrupted
 * another. Once mounted, libctu takes memory only from its environment, and never from malloc.
 */
#ifndef CTU_POSIX_H
#define CTU_POSIX_H

#include <errno.h>
#include <sys/uio.h>

#include "ctu.h"

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Paths from a directory ---- */

#define CTU_ROOT (-100) /* in place of a descriptor: the image's root */

/* No system call on files gives this. The call has done nothing. */
#define CTU_ELEFT EREMOTE

/*
 * A path, and where it starts. A working directory is a descriptor opened with O_PATH.
 *
 * Without @outside the image is the whole world: ".." at its root is the root, and an absolute
 * link target starts there. With it, either one ends the call with -CTU_ELEFT, and @outside gets
 * all that is left to walk: an absolute path, or one that starts with ".." and is relative to the
 * mount point. Of two paths, the one that has not left has an empty @outside. Each call counts
 * links anew, so the caller must bound the times that it comes back.
 */
struct ctu_at {
	int dir; /* a descriptor, or CTU_ROOT. A path with a leading slash starts at the root */
	/*
	 * NULL means the open file @dir itself, as in fchmod, fchown and futimens, so O_PATH gives
	 * -EBADF. To ctu_openat() it means a new open file on the same inode, as /proc/self/fd
	 * does.
	 */
	const char *path;
	char *outside; /* NULL, or CTU_PATH_MAX bytes that do not overlap @path */
};

int ctu_openat(struct ctu_fs *fs, const struct ctu_at *at, int flags, mode_t mode);
int ctu_mkdirat(struct ctu_fs *fs, const struct ctu_at *at, mode_t mode);
int ctu_symlinkat(struct ctu_fs *fs, const char *target, const struct ctu_at *at);
ssize_t ctu_readlinkat(struct ctu_fs *fs, const struct ctu_at *at, char *buf, size_t len);
int ctu_truncateat(struct ctu_fs *fs, const struct ctu_at *at, off_t size);
/* AT_REMOVEDIR. */
int ctu_unlinkat(struct ctu_fs *fs, const struct ctu_at *at, int flags);
/* AT_SYMLINK_FOLLOW and AT_EMPTY_PATH. */
int ctu_linkat(struct ctu_fs *fs, const struct ctu_at *from, const struct ctu_at *to, int flags);
/* As renameat2(), with RENAME_NOREPLACE or RENAME_EXCHANGE. Other flags give -EINVAL. */
int ctu_renameat(struct ctu_fs *fs, const struct ctu_at *from, const struct ctu_at *to,
		 unsigned int flags);

/* These five take AT_SYMLINK_NOFOLLOW and AT_EMPTY_PATH. st_dev is 0. */
int ctu_fstatat(struct ctu_fs *fs, const struct ctu_at *at, struct stat *out, int flags);
int ctu_fchmodat(struct ctu_fs *fs, const struct ctu_at *at, mode_t mode, int flags);
int ctu_fchownat(struct ctu_fs *fs, const struct ctu_at *at, uid_t uid, gid_t gid, int flags);
int ctu_utimensat(struct ctu_fs *fs, const struct ctu_at *at, const struct timespec times[2],
		  int flags);
/* Walks and checks as @who, such as the real user; as the mount's identity if that is NULL. */
int ctu_faccessat(struct ctu_fs *fs, const struct ctu_at *at, int mode, int flags,
		  const struct ctu_identity *who);

/*
 * The path of an open file from the image's root, such as "/" or "/a/b": the name that it was
 * opened by, as renames have left it. Returns its length without the NUL, -ERANGE if that does not
 * fit, or -ENOENT if that name was removed. It takes one lookup for each directory above.
 */
ssize_t ctu_file_path(struct ctu_fs *fs, int fd, char *buf, size_t len);

/* The same, as getcwd() gives it: anything but a directory gives -ENOTDIR. */
ssize_t ctu_directory_path(struct ctu_fs *fs, int fd, char *buf, size_t len);

/* ---- Open files ---- */

/* The lowest free descriptor, on the same open file: one offset, one set of flags. */
int ctu_dup(struct ctu_fs *fs, int fd);

/* fcntl's F_GETFL and F_SETFL. Of the flags that can be set, only O_APPEND has an effect. */
int ctu_getfl(struct ctu_fs *fs, int fd);
int ctu_setfl(struct ctu_fs *fs, int fd, int flags);

/*
 * As preadv2() and pwritev2(): an @offset of -1 is the open file's own. Of @flags, RWF_APPEND,
 * RWF_SYNC and RWF_DSYNC have an effect. All the buffers are one read or write, to other calls and
 * to a crash.
 */
ssize_t ctu_preadv(struct ctu_fs *fs, int fd, const struct iovec *iov, int count, off_t offset,
		   int flags);
ssize_t ctu_pwritev(struct ctu_fs *fs, int fd, const struct iovec *iov, int count, off_t offset,
		    int flags);

/* 4 TiB; less in most images that version 0.1.0 made. */
uint64_t ctu_max_file_size(const struct ctu_fs *fs);

/* As RLIMIT_FSIZE, for this mount: writes are cut short there, or give -EFBIG. No signal is sent.
 */
void ctu_set_size_limit(struct ctu_fs *fs, uint64_t bytes);

/* As getdents64(): fills @buf with struct dirent64 records. */
ssize_t ctu_getdents(struct ctu_fs *fs, int fd, void *buf, size_t len);

/* ---- Locks on files ---- */

/*
 * fcntl's F_GETLK, F_SETLK and F_SETLKW, and their F_OFD_ forms. The "process" that owns a lock of
 * the first kind is the mount, and closing any of its descriptors on a file drops them all. A wait
 * ends with -EINTR when a signal handler has run, even with SA_RESTART, and holds no inner lock.
 */
int ctu_lock_range(struct ctu_fs *fs, int fd, int command, struct flock *lock);
int ctu_flock(struct ctu_fs *fs, int fd, int operation);

/* ---- Mappings. An image in memory gives -ENODEV ---- */

#define CTU_MAP_AHEAD (64U << 20)

/*
 * As mmap(), with the address in *@out. The mapping is coherent with read and write in every
 * process. ctu_unmount() unmaps it. A child of fork() has it only if the mount is
 * CTU_MOUNT_HERITABLE.
 *
 * Some pages are mapped only when they are touched: those of holes, of a file in very many pieces,
 * and those that the file gains. A system call that is given one fails with EFAULT, so pass it a
 * copy unless ctu_mapping_is_ready(). libctu's own reads and writes take any; its other
 * calls must not be given one.
 *
 * By default libctu keeps those few, and handles SIGBUS and SIGSEGV from when there are any. It
 * passes other faults to the handler that it found, and a later handler must do the same. A shared
 * mapping gets CTU_MAP_AHEAD bytes past the end of the file if there is space, which show zeros
 * where Linux raises SIGBUS. A writable one gets pages for its holes, if they are no more than
 * that.
 *
 * With CTU_MOUNT_FAULTS a mapping takes no page before a store needs it. The caller passes faults
 * to ctu_mapping_signal(), and calls ctu_mappings_refresh() now and then.
 *
 * devdax without the module has limits of its own: see docs/devdax.md.
 */
int ctu_mmap(struct ctu_fs *fs, void *addr, size_t len, int prot, int flags, int fd, off_t offset,
	     void **out);

/* 1 if any of the range is such a mapping, and so needs the calls below; else 0. */
int ctu_is_mapped(struct ctu_fs *fs, const void *addr, size_t len);

/* These take any range, with parts of mappings and other memory in it. */
int ctu_munmap(struct ctu_fs *fs, void *addr, size_t len);
int ctu_msync(struct ctu_fs *fs, void *addr, size_t len, int flags);
int ctu_madvise(struct ctu_fs *fs, void *addr, size_t len, int advice);
int ctu_mprotect(struct ctu_fs *fs, void *addr, size_t len, int prot);
int ctu_pkey_mprotect(struct ctu_fs *fs, void *addr, size_t len, int prot, int key);

/* Call this when something else has been mapped over the range, with MAP_FIXED. */
void ctu_mapped_over(struct ctu_fs *fs, void *addr, size_t len);

/* As mremap(), within one mapping. With MREMAP_FIXED, *@out says where to. */
int ctu_mremap(struct ctu_fs *fs, void *addr, size_t len, size_t new_len, int flags, void **out);
int ctu_remap_file_pages(struct ctu_fs *fs, void *addr, size_t len, int prot, size_t page);

/*
 * For a handler of SIGBUS or SIGSEGV that has not interrupted libctu; @store is what the access
 * was. Returns 1 if the handler should return, to have it made again; 0 if the fault is the
 * program's.
 */
int ctu_mapping_signal(struct ctu_fs *fs, int number, const void *addr, int store);

/*
 * For a handler of SIGBUS that ctu_mapping_signal() has not satisfied, or that has interrupted
 * libctu; @code is si_code, and @context the handler's third argument. Returns 1 if a call has met
 * a bad page: the handler must then return, and the call goes on. libctu's own handler does this,
 * so it is for CTU_MOUNT_FAULTS, and for a program that installs a handler after its first mount.
 */
int ctu_catch_signal(int number, int code, void *context);

/*
 * Maps the page at @addr for a load, and gives 0. -EEXIST: it is mapped already, perhaps by another
 * thread since the fault. -EFAULT: @addr is past the end of the file, or in no mapping.
 */
int ctu_mapping_fault(struct ctu_fs *fs, const void *addr);

/* Unmaps the pages that truncates have cut off, so that they are freed and raise SIGBUS. */
void ctu_mappings_refresh(struct ctu_fs *fs);

/* For a process that is about to exit: its last stores get this time, and not that of a later look.
 */
void ctu_mappings_exit(struct ctu_fs *fs);

/* 1 if the kernel can load from all mapped files in the range, or @store to them; else 0. */
int ctu_mapping_is_ready(struct ctu_fs *fs, const void *addr, size_t len, int store);

/*
 * memcpy() from, and to, memory that may lie in mappings. They raise no fault there, but give
 * -EFAULT. With NULL for the other side, they only tell whether the mappings allow the access.
 */
int ctu_mapping_get(struct ctu_fs *fs, void *to, const void *from, size_t len);
int ctu_mapping_put(struct ctu_fs *fs, void *to, const void *from, size_t len);

/* ---- fork and exec, for a mount with CTU_MOUNT_HERITABLE ---- */

/*
 * Open files on their way to another process or program. They stay open as long as the kernel
 * descriptor does, in any process, so nothing is lost or leaked whoever dies on the way.
 *
 *   fork    ctu_make_token(FORK); fork; the child: ctu_forked(); the parent: close(token.fd)
 *   vfork   the child: ctu_make_token(SPAWN); clear FD_CLOEXEC; exec; ctu_mount() with the token
 *   exec    the same with ctu_make_token(EXEC); if exec fails, close(token.fd)
 *
 * Descriptors keep their numbers. A token is taken over once, which uses up its kernel descriptor;
 * a second time gives -ESTALE. A process need not unmount: others reclaim what it held.
 *
 * Making a token opens the image again through /proc. If the process can no longer do that, the two
 * count as one: what either held is reclaimed when both have gone.
 */
struct ctu_token {
	int fd; /* the kernel's, with FD_CLOEXEC. It may be moved to another number */
	uint64_t id;
};

enum ctu_token_kind {
	CTU_TOKEN_FORK,  /* every descriptor and mapping. No thread may map or unmap until the fork
			  */
	CTU_TOKEN_SPAWN, /* the listed descriptors. It changes nothing in the caller's memory */
	CTU_TOKEN_EXEC,  /* the listed descriptors, and the process's locks on their files */
};

int ctu_make_token(struct ctu_fs *fs, enum ctu_token_kind kind, const int *fds, size_t count,
		   struct ctu_token *out);

/*
 * A new descriptor on the one open file of a CTU_TOKEN_SPAWN token, which stays as it is. That is
 * how an open file passes over a socket. The token's kernel descriptor must be open somewhere
 * meanwhile.
 */
int ctu_token_dup(struct ctu_fs *fs, uint64_t id);

/* Makes the child's copy of @fs a mount of its own. Other threads may have been inside calls. */
int ctu_forked(struct ctu_fs *fs, const struct ctu_token *token);

/* ---- What a mount holds of its process ---- */

#define CTU_HOST_FDS 3

/* The mount's kernel descriptors, which the program must not close. Returns how many. */
int ctu_host_fds(const struct ctu_fs *fs, int fds[CTU_HOST_FDS]);

/* Moves one of them to another number, and closes @fd. No other call may be running. */
int ctu_move_host_fd(struct ctu_fs *fs, int fd);

/* 1 if a protection key guards the image, so that a store to it from outside libctu faults. */
int ctu_has_key(const struct ctu_fs *fs);

#ifdef __cplusplus
}
#endif

#endif
