// SPDX-License-Identifier: MIT
/*
 * What the worker and the agent say to each other.
 *
 * A request is a call of a member function in the agent: its number, and a word or two for each
 * argument. A pointer travels as an offset into the mailbox, where the worker has put the bytes or
 * left room for them. So the agent, whose instructions are dear, copies nothing: a write goes from
 * the mailbox straight to the kernel. The agent decodes by the types of the function's parameters,
 * so a new call is one row of a table here.
 */
#pragma once

#include <cstddef>
#include <cstdint>

namespace crashgen::guest {

/* clang-format off */
/* The calls of fs::FileSystem: the result, the name, the parameters, and how they are sent. */
#define GUEST_FILE_CALLS(X) \
	X(int, close, (int fd), (fd)) \
	X(int, exec, (int fd), (fd)) \
	X(int64_t, read, (int fd, void *buf, size_t len), (fd, Filled{buf, len}, len)) \
	X(int64_t, pread, (int fd, void *buf, size_t len, off_t at), (fd, Filled{buf, len}, len, at)) \
	X(int64_t, write, (int fd, const void *buf, size_t len), (fd, Given{buf, len}, len)) \
	X(int64_t, pwrite, (int fd, const void *buf, size_t len, off_t at), \
	  (fd, Given{buf, len}, len, at)) \
	X(int64_t, lseek, (int fd, off_t at, int whence), (fd, at, whence)) \
	X(int, fstat, (int fd, struct stat *out), (fd, Taken{out, sizeof(*out)})) \
	X(int, ftruncate, (int fd, off_t size), (fd, size)) \
	X(int, fallocate, (int fd, int mode, off_t at, off_t len), (fd, mode, at, len)) \
	X(int64_t, preadv, (int fd, const iovec *iov, int count, off_t at), \
	  (fd, Pieces{iov, count, true}, count, at)) \
	X(int64_t, pwritev, (int fd, const iovec *iov, int count, off_t at, int flags), \
	  (fd, Pieces{iov, count, false}, count, at, flags)) \
	X(int, dup, (int fd), (fd)) \
	X(int, getfl, (int fd), (fd)) \
	X(int, setfl, (int fd, int flags), (fd, flags)) \
	X(int, flock, (int fd, int operation), (fd, operation)) \
	X(int, setlk, (int fd, struct flock range), (fd, Given{&range, sizeof(range)})) \
	X(int, fsync, (int fd), (fd)) \
	X(int, fdatasync, (int fd), (fd)) \
	X(int, mmap, (int fd, size_t len), (fd, len)) \
	X(int64_t, store, (int fd, const void *buf, size_t len, off_t at), \
	  (fd, Given{buf, len}, len, at)) \
	X(int, msync, (int fd, off_t at, size_t len), (fd, at, len)) \
	X(int, munmap, (int fd), (fd)) \
	X(int, sync, (), ()) \
	X(int64_t, getdents, (int fd, void *buf, size_t len), (fd, Filled{buf, len}, len)) \
	X(int, file_path, (int fd, std::string &path), (fd, Said{path})) \
	X(int, directory_path, (int fd, std::string &path), (fd, Said{path})) \
	X(int, statfs, (struct statfs *out), (Taken{out, sizeof(*out)})) \
	X(void, set_size_limit, (uint64_t bytes), (bytes)) \
	X(int, openat, (At at, int flags, mode_t mode), (at, flags, mode)) \
	X(int, fstatat, (At at, struct stat *out, int flags), (at, Taken{out, sizeof(*out)}, flags)) \
	X(int, faccessat, (At at, int mode, int flags), (at, mode, flags)) \
	X(int, truncateat, (At at, off_t size), (at, size)) \
	X(int, mkdirat, (At at, mode_t mode), (at, mode)) \
	X(int, linkat, (At from, At to, int flags), (from, to, flags)) \
	X(int, symlinkat, (Path target, At at), (target, at)) \
	X(int64_t, readlinkat, (At at, char *buf, size_t len), (at, Filled{buf, len}, len)) \
	X(int, unlinkat, (At at, int flags), (at, flags)) \
	X(int, renameat, (At from, At to, unsigned int flags), (from, to, flags)) \
	X(int, fchmodat, (At at, mode_t mode, int flags), (at, mode, flags)) \
	X(int, fchownat, (At at, uid_t uid, gid_t gid, int flags), (at, uid, gid, flags)) \
	X(int, utimensat, (At at, const timespec times[2], int flags), \
	  (at, Given{times, 2 * sizeof(*times)}, flags))

/* The others, which are members of the Server in inside/server.cpp. */
#define GUEST_SERVICES(X) \
	X(set_clock) X(nap) X(fence) X(make_folders) X(mount) X(unmount) X(look_at) X(kernel_words) \
	X(enter) X(leave) X(act_for) X(start_server) X(stop_server) \
	X(start) X(listen) X(tell) X(finish) \
	X(watch_library) X(forget) X(fork_server) X(mount_linked) X(check_linked) X(claim)

enum class Request : uint32_t {
	none,
#define DECLARE(name) name,
	GUEST_SERVICES(DECLARE)
#undef DECLARE
#define DECLARE(result, name, parameters, sent) name,
	GUEST_FILE_CALLS(DECLARE)
#undef DECLARE
};
/* clang-format on */

enum class Reply : uint32_t {
	none,
	done,
	failed, /* the agent itself could not go on, and the text says why */
	ended,  /* the server has: the result is its status, and the text what it printed */
};

/* Who has made a call, if a preloaded library is watched: see passed_calls.h. */
enum class Maker : uint32_t {
	nobody,
	library,
	kernel,
};

/* The first bytes of the mailbox. No bytes of an argument lie at offset 0, which stands for null.
 */
struct Letterhead {
	Request request; /* the agent clears it as it answers */
	Reply reply;
	Maker maker;
	uint64_t words[10];
	int64_t result;
	uint64_t text_offset, text_size; /* the worker gives the first, and the agent the second */
};

/* Of the mailbox, a read or a write can use all but this much. */
constexpr size_t mailbox_overhead = 64 << 10;

/* What `look_at` finds. */
struct Sight {
	uint64_t device;
	bool tells_dax, is_dax;
};

/* The ways of a command, as bits. */
constexpr unsigned int command_talks = 1, command_leaves = 2;
constexpr size_t most_output = 8 << 20, most_errors = 4096, most_packet = 64 << 10;
constexpr int talk_descriptor = 63;

} // namespace crashgen::guest
