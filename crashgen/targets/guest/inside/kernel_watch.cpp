// SPDX-License-Identifier: MIT
#include "kernel_watch.h"

#include "support/posix.h"

#include <csignal>
#include <dlfcn.h>
#include <gnu/lib-names.h>
#include <sched.h>
#include <sys/ptrace.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/user.h>
#include <sys/wait.h>

namespace crashgen::guest {
namespace {

constexpr int stop_at_call = SIGTRAP | 0x80;

/* The tracer has no errno of its own, and must not enter a libc that the library has changed. */
template <typename A = long, typename B = long, typename C = long, typename D = long>
long bare_call(long number, A a = 0, B b = 0, C c = 0, D d = 0)
{
	/* NOLINTBEGIN(google-readability-casting): each is a number or a pointer */
	asm volatile("mov %4, %%r10; syscall"
		     : "+a"(number)
		     : "D"((long)a), "S"((long)b), "d"((long)c), "r"((long)d)
		     : "rcx", "r10", "r11", "memory");
	/* NOLINTEND(google-readability-casting) */
	return number;
}

/* Whether it is a regular file beside the root, and no pipe, device, or log in the guest's memory.
 */
bool lies_on(dev_t device, int fd)
{
	struct stat status{};

	return !bare_call(SYS_fstat, fd, &status) && S_ISREG(status.st_mode) &&
	       (status.st_dev == device || major(status.st_dev));
}

} // namespace

Preloaded what_is_preloaded()
{
	void *libc = dlopen(LIBC_SO, RTLD_LAZY | RTLD_NOLOAD);
	const auto stands_in_for = [&](std::initializer_list<const char *> names) {
		return std::any_of(names.begin(), names.end(), [&](const char *name) {
			return libc && dlsym(RTLD_DEFAULT, name) != dlsym(libc, name);
		});
	};

	if (stands_in_for({"write", "pwrite", "pwrite64", "writev", "pwritev"}))
		return Preloaded::writer;
	return stands_in_for({"open", "close", "truncate", "ftruncate", "fallocate", "fsync",
			      "fdatasync", "sync", "mmap", "msync", "mkdir", "link", "symlink",
			      "unlink", "rmdir", "rename", "chmod", "chown", "utimensat"})
		       ? Preloaded::layer
		       : Preloaded::unknown;
}

KernelWatch &KernelWatch::start(const std::string &root)
{
	static KernelWatch watch;
	struct stat status{};

	if (!bare_call(SYS_stat, root.c_str(), &status))
		watch.device_ = status.st_dev;
	return watch;
}

KernelWatch::KernelWatch() : thread_(bare_call(SYS_gettid))
{
	alignas(16) static char stack[64 << 10];
	const auto run = [](void *self) { return static_cast<KernelWatch *>(self)->trace(); };

	must(clone(run, stack + sizeof(stack), CLONE_VM | CLONE_FILES, this),
	     "cannot start a tracer");
	while (tracer_ == Tracer::starting)
		sched_yield();
	if (tracer_ == Tracer::refused)
		throw std::runtime_error("what a library passes on cannot be seen without ptrace");
}

int KernelWatch::trace()
{
	int status = 0;

	if (bare_call(SYS_ptrace, PTRACE_SEIZE, thread_, 0, PTRACE_O_TRACESYSGOOD) ||
	    bare_call(SYS_ptrace, PTRACE_INTERRUPT, thread_)) {
		tracer_ = Tracer::refused;
		return 1;
	}
	while (bare_call(SYS_wait4, thread_, &status, __WALL) == thread_ && WIFSTOPPED(status)) {
		const bool is_signal = !(status >> 16) && WSTOPSIG(status) != stop_at_call;

		tracer_ = Tracer::attached;
		if (WSTOPSIG(status) == stop_at_call)
			look_at_call();
		bare_call(SYS_ptrace, PTRACE_SYSCALL, thread_, 0, is_signal ? WSTOPSIG(status) : 0);
	}
	return 0;
}

/* The thread stops before a system call and after it. Before, the result reads as -ENOSYS. */
void KernelWatch::look_at_call()
{
	const CallSort *sort = sort_;
	user_regs_struct registers{};

	if (!sort || bare_call(SYS_ptrace, PTRACE_GETREGS, thread_, 0, &registers))
		return;

	const CallSort *made = sort_of_system_call(static_cast<long>(registers.orig_rax));

	if (!made || static_cast<long>(registers.rax) < 0 ||
	    (made->is_write() && !lies_on(device_, static_cast<int>(registers.rdi))))
		return;
	/* A library opens files to learn about them, too. */
	if (made == sort)
		own_ = sort->is_open() ? 1 : own_ + 1;
	else if (!made->is_open())
		others_++;
}

void KernelWatch::begin(Request request)
{
	own_ = others_ = 0;
	sort_ = sort_of(request);
}

Maker KernelWatch::end(int64_t result)
{
	const CallSort *sort = sort_.exchange(nullptr);

	if (!sort || result < (sort->is_write() ? 1 : 0))
		return Maker::nobody;
	return own_ == 1 && !others_ ? Maker::kernel : Maker::library;
}

} // namespace crashgen::guest
