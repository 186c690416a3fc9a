/* SPDX-License-Identifier: MIT */
/*
 * libctu: ctFS, a file system for persistent memory, as a library.
 *
 * A call works like the Linux system call of the same name, and returns what that returns, or
 * minus its errno. Flags, modes and structures are Linux's own. What differs:
 *
 *  - A call that has returned is durable. docs/crash-contract.md says what a crash inside one
 *    leaves.
 *  - Paths start at the image's root, with or without a leading slash.
 *  - Descriptors belong to one struct ctu_fs, and mean nothing to the kernel.
 *  - There is no umask, and reading does not change the access time.
 *  - A write is never short for want of space: it is whole, or gives -ENOSPC and changes nothing.
 *    In strict mode an overwrite of more than 12 KiB needs that much free, even after fallocate.
 *  - -EUCLEAN means that the image is damaged.
 *  - -EIO means a page that the medium cannot read, and -EROFS that metadata lies in one. To catch
 *    those, libctu handles SIGBUS from the first mount on: see docs/media-errors.md.
 *
 * Any number of threads may use one struct ctu_fs, and any number of processes may mount one
 * image. A child of fork() makes its own mount, or inherits its parent's as ctu_posix.h says. That
 * header also has the *at calls, locks and mmap.
 *
 * Clear each options structure before filling it in: zero asks for the default, also in fields
 * that later versions add.
 */
#ifndef CTU_H
#define CTU_H

#include <fcntl.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/types.h>
#include <time.h>

#ifdef __cplusplus
extern "C" {
#endif

#define CTU_NAME_MAX 255        /* bytes in a name */
#define CTU_PATH_MAX 4096       /* bytes in a path or a link's target, with its NUL */
#define CTU_SYMLOOP_MAX 40      /* symbolic links followed in one path */
#define CTU_LINK_MAX 0x7fffffff /* links to one inode */
#define CTU_OPEN_MAX 65536      /* descriptors of one mount */
#define CTU_IO_MAX 0x7ffff000   /* bytes moved by one read or write, as on Linux */
#define CTU_STATFS_MAGIC 0x63744653

/*
 * A call that touches n blocks of a file gives -ENOSPC only if statfs shows no free inode, or
 * f_bavail is below n + n / 64 + CTU_ENOSPC_SLACK, or no partition of the file's level is left.
 * The extra blocks are for page tables, headers and directory buckets.
 */
#define CTU_ENOSPC_SLACK 32

struct ctu_fs;
struct ctu_env; /* the clock, randomness, memory and locks: see ctu_env.h */

/* Why an image was refused, in a sentence for the user. May be NULL wherever it is taken. */
struct ctu_error {
	char message[256];
};

/* Whom permissions are checked for, and who owns new files. User 0 may do anything. */
struct ctu_identity {
	uid_t uid;
	gid_t gid;
	size_t group_count;
	const gid_t *groups; /* supplementary; copied */
};

/* ---- Images ---- */

#define CTU_MKFS_FORCE 1U /* replace a file that exists */

struct ctu_mkfs_options {
	uint64_t size; /* bytes, from 1 MiB to 16 TiB; rounded down to whole pages */
	uint32_t flags;
	uint32_t log_slots;               /* calls in the log at once, 1 to 64; default: by size */
	const struct ctu_identity *owner; /* of the root, mode 0755; default: this process */
	const struct ctu_env *env;
	uint64_t reserved[4];
};

/*
 * Creates the file @path with all its space allocated. One that exists gives -EEXIST without
 * CTU_MKFS_FORCE. With it, @path may be a block device or devdax that is not in use; a size of 0 is
 * all of it.
 */
int ctu_mkfs(const char *path, const struct ctu_mkfs_options *options, struct ctu_error *error);

/* What fsck counted. */
struct ctu_census {
	uint64_t problems;
	uint64_t files, directories, symlinks;
	uint64_t orphans; /* unlinked, and still open */
	uint64_t pages, free_pages;
	uint64_t recovered; /* 1 if the image was not unmounted, and was checked as recovered */
	uint64_t bad_pages; /* that cannot be read; one that is free is no problem */
	uint64_t reserved[7];
};

typedef void ctu_problem_fn(void *context, const char *problem);

/*
 * Checks an image that is not mounted (-EBUSY), and never writes to it: recovery runs on a private
 * copy. Calls @report, if given, for each problem. Returns 0 if there is none, -EUCLEAN if there
 * is, -EMEDIUMTYPE for a file that is no ctFS image, and -EOPNOTSUPP for a newer format.
 */
int ctu_fsck(const char *path, ctu_problem_fn *report, void *context, struct ctu_census *census,
	     struct ctu_error *error);

enum ctu_mode {
	CTU_SYNC,   /* a write over existing bytes goes in place; a crash may tear it */
	CTU_STRICT, /* every write is atomic */
};

#define CTU_MOUNT_PREFAULT 1U      /* map all of an image file now, not at first touch */
#define CTU_MOUNT_NO_HUGE_PAGES 2U /* give files 4 KiB pages only */
#define CTU_MOUNT_REQUIRE_DAX 4U   /* -EOPNOTSUPP unless the image can be mapped with MAP_SYNC */
#define CTU_MOUNT_KEYS 8U          /* guard the image with a protection key, if there is one */
#define CTU_MOUNT_HERITABLE 16U /* it may be handed on over fork and exec: see ctu_make_token() */
/*
 * For an image on a disk: calls do not wait for it, but for fsync and writes with O_SYNC or
 * O_DSYNC. A power failure at any other time can damage the whole image. The first mount decides:
 * a later one without this flag gives -EBUSY, and one with it may have to wait all the same.
 */
#define CTU_MOUNT_SCRATCH 32U
#define CTU_MOUNT_FAULTS 64U    /* the caller sees to faults in mappings: see ctu_posix.h */
#define CTU_MOUNT_EMBEDDED 128U /* fail unless the embedded back end serves it */
#define CTU_MOUNT_MODULE 256U   /* fail unless the ctk module does */

struct ctu_token;

struct ctu_mount_options {
	uint32_t mode; /* enum ctu_mode */
	uint32_t flags;
	const struct ctu_identity *identity; /* default: this process */
	const struct ctu_env *env;
	const struct ctu_token *token; /* after exec: the descriptors to take over */
	uint64_t lowest_host_fd;       /* the mount's own kernel descriptors are at least this */
	uint64_t reserved[2];
};

/*
 * Mounts the image at @path; @options may be NULL. The first process to mount an image recovers
 * it. It refuses what ctu_fsck() refuses, with the same errors, and then has written nothing.
 * Bad pages are the exception: if metadata has one, the mount is read-only, as statfs tells.
 *
 * A file is served by the embedded back end. A PM block device is served by the ctk module, and
 * gives -ENODEV if that is not loaded. Either can serve devdax. There the first mount takes the
 * module if it may, unless a flag says otherwise, and later ones follow it. While a first mount or
 * ctu_fsck() checks devdax, libctu handles SIGSEGV, and passes on what is not its own.
 */
int ctu_mount(const char *path, const struct ctu_mount_options *options, struct ctu_fs **fs,
	      struct ctu_error *error);

/* Closes every descriptor and frees @fs, also when it fails. No other call may be running. */
int ctu_unmount(struct ctu_fs *fs);

/* 1 if stores go straight to persistent memory (MAP_SYNC), else 0. */
int ctu_is_dax(const struct ctu_fs *fs);

/* Changes whom later calls act for, in all threads. A running call keeps its identity. */
int ctu_set_identity(struct ctu_fs *fs, const struct ctu_identity *identity);

/* f_bfree counts the reserve, which keeps unlink and truncate working; f_bavail does not. */
int ctu_statfs(struct ctu_fs *fs, struct statfs *out);

/* ---- Descriptors ---- */

/*
 * Honours the access mode, O_CREAT, O_EXCL, O_TRUNC, O_APPEND, O_DIRECTORY, O_NOFOLLOW, O_PATH,
 * O_TMPFILE, O_SYNC and O_DSYNC. Other flags change nothing here.
 */
int ctu_open(struct ctu_fs *fs, const char *path, int flags, mode_t mode);
int ctu_close(struct ctu_fs *fs, int fd);

ssize_t ctu_read(struct ctu_fs *fs, int fd, void *buf, size_t len);
ssize_t ctu_pread(struct ctu_fs *fs, int fd, void *buf, size_t len, off_t offset);

/* A file can fill one partition below the top level: see ctu_max_file_size(). Past that: -EFBIG. */
ssize_t ctu_write(struct ctu_fs *fs, int fd, const void *buf, size_t len);
/* As on Linux, O_APPEND wins over @offset. */
ssize_t ctu_pwrite(struct ctu_fs *fs, int fd, const void *buf, size_t len, off_t offset);

/* SEEK_SET, SEEK_CUR, SEEK_END, SEEK_DATA or SEEK_HOLE. */
off_t ctu_lseek(struct ctu_fs *fs, int fd, off_t offset, int whence);

int ctu_fstat(struct ctu_fs *fs, int fd, struct stat *out);
int ctu_ftruncate(struct ctu_fs *fs, int fd, off_t size);

/*
 * @mode is 0, or FALLOC_FL_KEEP_SIZE, _PUNCH_HOLE, _ZERO_RANGE, _COLLAPSE_RANGE or _INSERT_RANGE,
 * as on ext4 with blocks of 4 KiB. Each is atomic.
 */
int ctu_fallocate(struct ctu_fs *fs, int fd, int mode, off_t offset, off_t len);

/* Needed only for stores through a mapping, and in a scratch image. */
int ctu_fsync(struct ctu_fs *fs, int fd);
/* The same for every file, as syncfs(). */
int ctu_sync(struct ctu_fs *fs);

struct ctu_dirent {
	uint64_t ino;
	off_t next;   /* give it to ctu_lseek() to go on after this entry; it stays valid */
	uint8_t type; /* DT_REG, DT_DIR or DT_LNK */
	char name[CTU_NAME_MAX + 1];
};

/*
 * Reads the next entry of an open directory, "." and ".." first. Returns 1, or 0 at the end. An
 * entry that exists throughout a listing comes exactly once, however the directory changes.
 */
int ctu_readdir(struct ctu_fs *fs, int fd, struct ctu_dirent *out);

/* ---- Paths ---- */

int ctu_stat(struct ctu_fs *fs, const char *path, struct stat *out);
int ctu_lstat(struct ctu_fs *fs, const char *path, struct stat *out);
int ctu_truncate(struct ctu_fs *fs, const char *path, off_t size);
int ctu_mkdir(struct ctu_fs *fs, const char *path, mode_t mode);
int ctu_rmdir(struct ctu_fs *fs, const char *path);
int ctu_link(struct ctu_fs *fs, const char *old_path, const char *new_path);
int ctu_symlink(struct ctu_fs *fs, const char *target, const char *path);
ssize_t ctu_readlink(struct ctu_fs *fs, const char *path, char *buf, size_t len);
int ctu_unlink(struct ctu_fs *fs, const char *path);
int ctu_rename(struct ctu_fs *fs, const char *old_path, const char *new_path);

/* These three follow a symbolic link. */
int ctu_chmod(struct ctu_fs *fs, const char *path, mode_t mode);
int ctu_chown(struct ctu_fs *fs, const char *path, uid_t uid, gid_t gid);
/* As utimensat(). Times are kept to the nanosecond, and clamped to the years 1678 to 2262. */
int ctu_utimens(struct ctu_fs *fs, const char *path, const struct timespec times[2]);

#ifdef __cplusplus
}
#endif

#endif
