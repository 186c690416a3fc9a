// SPDX-License-Identifier: MIT
/*
 * A preloaded library can hand any call to the file system beneath it, and the tree is then still
 * right. A call that changes the tree counts as passed on if, while it runs, the kernel gets a
 * system call of its own sort. Otherwise the library has served it.
 */
#pragma once

#include "mailbox.h"

#include <algorithm>
#include <array>
#include <sys/syscall.h>

namespace crashgen::guest {

struct CallSort {
	const char *name;
	std::array<Request, 3> requests;
	std::array<long, 8> numbers; /* The rest are 0, which is read(). */

	bool is_write() const { return requests[0] == Request::write; }
};

inline const CallSort *sort_of(Request request)
{
	constexpr long fchmodat2 = 452, openat2 = 437;
	static constexpr CallSort sorts[] = {
		{"write",
		 {Request::write, Request::pwrite, Request::pwritev},
		 {SYS_write, SYS_pwrite64, SYS_writev, SYS_pwritev, SYS_pwritev2}},
		{"truncate",
		 {Request::ftruncate, Request::truncateat},
		 {SYS_ftruncate, SYS_truncate}},
		{"fallocate", {Request::fallocate}, {SYS_fallocate}},
		{"fsync", {Request::fsync, Request::fdatasync}, {SYS_fsync, SYS_fdatasync}},
		{"sync", {Request::sync}, {SYS_sync, SYS_syncfs}},
		{"msync", {Request::msync}, {SYS_msync}},
		{"open", {Request::openat}, {SYS_open, SYS_openat, SYS_creat, openat2}},
		{"mkdir", {Request::mkdirat}, {SYS_mkdir, SYS_mkdirat}},
		{"link", {Request::linkat}, {SYS_link, SYS_linkat}},
		{"symlink", {Request::symlinkat}, {SYS_symlink, SYS_symlinkat}},
		{"unlink", {Request::unlinkat}, {SYS_unlink, SYS_unlinkat, SYS_rmdir}},
		{"rename", {Request::renameat}, {SYS_rename, SYS_renameat, SYS_renameat2}},
		{"chmod", {Request::fchmodat}, {SYS_chmod, SYS_fchmod, SYS_fchmodat, fchmodat2}},
		{"chown", {Request::fchownat}, {SYS_chown, SYS_fchown, SYS_lchown, SYS_fchownat}},
		{"utimens",
		 {Request::utimensat},
		 {SYS_utime, SYS_utimes, SYS_futimesat, SYS_utimensat}},
	};

	for (const CallSort &sort : sorts)
		if (request != Request::none &&
		    std::count(sort.requests.begin(), sort.requests.end(), request))
			return &sort;
	return nullptr;
}

} // namespace crashgen::guest
