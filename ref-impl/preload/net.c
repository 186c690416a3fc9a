// SPDX-License-Identifier: MIT
#include <asm/prctl.h>
#include <linux/audit.h>

#include "calls.h"
#include "net.h"

/* Linux 5.11 */
#define SET_DISPATCH 59 /* of prctl */
#define DISPATCH_ON 1
#define CODE_DISPATCHED 2 /* of SIGSYS */

void net_spread(bool bare)
{
	long err = kernel(SYS_prctl, SET_DISPATCH, DISPATCH_ON, __ehdr_start,
			  (uintptr_t)__etext - (uintptr_t)__ehdr_start, bare ? NULL : &self.netted);

	if (err)
		die("%s cannot run on ctFS: the kernel refuses Syscall User Dispatch (errno %ld), "
		    "so a call could reach the host's files unseen. Use Linux 5.11 or later, with "
		    "no sandbox or emulator that forbids prctl(PR_SET_SYSCALL_USER_DISPATCH), or "
		    "link the program with libctu",
		    program_name, -err);
}

/* The kernel has left the call's number in rax, and the address after the call in rip. */
bool net_catch(const siginfo_t *info, ucontext_t *context)
{
	greg_t *registers = context->uc_mcontext.gregs;

	if (info->si_code != CODE_DISPATCHED)
		return false;
	if (info->si_arch != AUDIT_ARCH_X86_64)
		die("%s cannot run on ctFS: it makes the 32-bit system call %d at %p. Build it to "
		    "use `syscall` in place of `int $0x80`",
		    program_name, info->si_syscall, info->si_call_addr);
	registers[REG_RCX] = registers[REG_RIP];
	registers[REG_RIP] = (greg_t)entry_from_stub;
	return true;
}

/* A thread has one net. The program hears what an older kernel would say. */
long place_prctl(struct frame *frame)
{
	return (int)frame->arg[0] == SET_DISPATCH ? -EINVAL : RESULT_PASS;
}

/* Our state, and libc's for libctu, are found through this register. */
long do_arch_prctl(struct request *request)
{
	if ((int)request->arg[0] == ARCH_SET_FS && (uintptr_t)request->arg[1] != thread_pointer())
		die("%s cannot run on ctFS: it replaces glibc's thread-local storage, as Go does "
		    "without cgo. " ADVICE_FOR_GO,
		    program_name);
	return RESULT_PASS;
}
