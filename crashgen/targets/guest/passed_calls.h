// SPDX-License-Identifier: MIT
/*
 * A preloaded library can hand any call to the file system beneath it, and the tree is then still
 * right. A call counts as passed on if all that it does to files is one system call of its own
 * sort. Otherwise the library has served it: with loads and stores, or with other system calls.
 */
#pragma once

#include "mailbox.h"

#include <algorithm>
#include <array>
#include <sys/syscall.h>

namespace crashgen::guest {

/* What has been preloaded, by the functions of libc that it stands in for. */
enum class Preloaded : uint8_t {
	nothing,
	unknown, /* for none. It did not load, or it catches system calls in another way */
	layer,   /* for some, but for no write: the file system beneath is meant to keep the data */
	writer,
};

struct CallSort {
	const char *name;
	std::array<Request, 3> requests;
	std::array<long, 8> numbers; /* The rest are 0, which is read(). */

	bool is_write() const { return requests[0] == Request::write; }
	bool is_open() const { return requests[0] == Request::openat; }
};

constexpr long sys_fchmodat2 = 452, sys_openat2 = 437;
inline constexpr CallSort call_sorts[] = {
	{"write",
	 {Request::write, Request::pwrite, Request::pwritev},
	 {SYS_write, SYS_pwrite64, SYS_writev, SYS_pwritev, SYS_pwritev2}},
	{"truncate", {Request::ftruncate, Request::truncateat}, {SYS_ftruncate, SYS_truncate}},
	{"fallocate", {Request::fallocate}, {SYS_fallocate}},
	{"fsync", {Request::fsync, Request::fdatasync}, {SYS_fsync, SYS_fdatasync}},
	{"sync", {Request::sync}, {SYS_sync, SYS_syncfs}},
	{"msync", {Request::msync}, {SYS_msync}},
	{"open", {Request::openat}, {SYS_open, SYS_openat, SYS_creat, sys_openat2}},
	{"mkdir", {Request::mkdirat}, {SYS_mkdir, SYS_mkdirat}},
	{"link", {Request::linkat}, {SYS_link, SYS_linkat}},
	{"symlink", {Request::symlinkat}, {SYS_symlink, SYS_symlinkat}},
	{"unlink", {Request::unlinkat}, {SYS_unlink, SYS_unlinkat, SYS_rmdir}},
	{"rename", {Request::renameat}, {SYS_rename, SYS_renameat, SYS_renameat2}},
	{"chmod", {Request::fchmodat}, {SYS_chmod, SYS_fchmod, SYS_fchmodat, sys_fchmodat2}},
	{"chown", {Request::fchownat}, {SYS_chown, SYS_fchown, SYS_lchown, SYS_fchownat}},
	{"utimens", {Request::utimensat}, {SYS_utime, SYS_utimes, SYS_futimesat, SYS_utimensat}},
};

inline const CallSort *sort_of_system_call(long number)
{
	for (const CallSort &sort : call_sorts)
		if (number && std::count(sort.numbers.begin(), sort.numbers.end(), number))
			return &sort;
	return nullptr;
}

inline const CallSort *sort_of(Request request)
{
	for (const CallSort &sort : call_sorts)
		if (request != Request::none &&
		    std::count(sort.requests.begin(), sort.requests.end(), request))
			return &sort;
	return nullptr;
}

} // namespace crashgen::guest
