// SPDX-License-Identifier: MIT
/* What a program may expect of any system call: registers, stacks, signals and cancellation. */
#include <fcntl.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdint.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/time.h>

#include "expect.h"

#define BAD_ADDRESS ((void *)0xdeadc0de)
#define VECTOR_BYTES (32 * 64)
#define MASK_BYTES (8 * 8)

static int file;
static volatile sig_atomic_t handled;
static char block[64 << 10];

static void on(int number, void (*handler)(int), int flags)
{
	const struct sigaction action = {.sa_handler = handler, .sa_flags = flags};

	EXPECT(sigaction(number, &action, NULL) == 0);
}

static void alarm_every(long microseconds)
{
	const struct itimerval timer = {{0, microseconds}, {0, microseconds}};

	EXPECT(setitimer(ITIMER_REAL, &timer, NULL) == 0);
}

static void file_make(void)
{
	file = open("file", O_RDWR | O_CREAT | O_TRUNC, 0644);
	EXPECT(write(file, block, sizeof(block)) == sizeof(block));
}

/*
 * libc's syscall() only moves its arguments, so what it returns with is what the kernel kept. Each
 * of these fills the vector registers from `in`, calls pread through it, and stores them to `out`.
 */
#define LOW_REGISTERS "0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15"
#define HIGH_REGISTERS "16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31"
#define LOAD(move, kind, numbers)                                                                  \
	".irp n," numbers "\n" move " \\n*64(%%rbx),%%" kind "\\n\n.endr\n"
#define STORE(move, kind, numbers)                                                                 \
	".irp n," numbers "\n" move " %%" kind "\\n,\\n*64(%%r12)\n.endr\n"
#define LOAD_MASKS ".irp n,0,1,2,3,4,5,6,7\nkmovq 2048+\\n*8(%%rbx),%%k\\n\n.endr\n"
#define STORE_MASKS ".irp n,0,1,2,3,4,5,6,7\nkmovq %%k\\n,2048+\\n*8(%%r12)\n.endr\n"

#define DEFINE_ROUND_TRIP(name, load, store)                                                       \
	static __attribute__((noinline)) void name(const char *in, char *out)                      \
	{                                                                                          \
		register char *to __asm__("r12") = out;                                            \
		register long offset __asm__("r8") = 0;                                            \
		long number = SYS_pread64, fd = file, buf = (long)block, len = sizeof(block);      \
		long result = (long)syscall;                                                       \
                                                                                                   \
		__asm__ volatile(load "sub $256,%%rsp\nmov $77,%%r9\ncall *%%rax\n"                \
				      "add $256,%%rsp\n" store                                     \
				 : "+a"(result), "+D"(number), "+S"(fd), "+d"(buf), "+c"(len),     \
				   "+r"(offset)                                                    \
				 : "b"(in), "r"(to)                                                \
				 : "r9", "r10", "r11", "memory");                                  \
		EXPECT(result == sizeof(block) && number == file && fd == (long)block);            \
		EXPECT(buf == sizeof(block) && offset == 77);                                      \
	}

DEFINE_ROUND_TRIP(trip_xmm, LOAD("movups", "xmm", LOW_REGISTERS),
		  STORE("movups", "xmm", LOW_REGISTERS))
DEFINE_ROUND_TRIP(trip_ymm, LOAD("vmovups", "ymm", LOW_REGISTERS),
		  STORE("vmovups", "ymm", LOW_REGISTERS) "vzeroupper")
DEFINE_ROUND_TRIP(trip_high, LOAD("vmovups", "zmm", HIGH_REGISTERS) LOAD_MASKS,
		  STORE("vmovups", "zmm", HIGH_REGISTERS) STORE_MASKS)
DEFINE_ROUND_TRIP(trip_zmm, LOAD("vmovups", "zmm", LOW_REGISTERS "," HIGH_REGISTERS) LOAD_MASKS,
		  STORE("vmovups", "zmm", LOW_REGISTERS "," HIGH_REGISTERS) STORE_MASKS
		  "vzeroupper")

static void check_trip(void (*trip)(const char *, char *), size_t first, size_t end, size_t width)
{
	char in[VECTOR_BYTES + MASK_BYTES], out[sizeof(in)] = {0};

	for (size_t i = 0; i < sizeof(in); i++)
		in[i] = (char)(i % 251 + 1);
	trip(in, out);
	for (size_t n = first; n < end; n++)
		EXPECT(memcmp(in + n * 64, out + n * 64, width) == 0);
	EXPECT(end < 32 || memcmp(in + VECTOR_BYTES, out + VECTOR_BYTES, MASK_BYTES) == 0);
}

static void keeps_registers(void)
{
	file_make();
	check_trip(trip_xmm, 0, 16, 16);
	if (__builtin_cpu_supports("avx"))
		check_trip(trip_ymm, 0, 16, 32);
	if (__builtin_cpu_supports("avx512bw")) {
		check_trip(trip_high, 16, 32, 64);
		check_trip(trip_zmm, 0, 32, 64);
	}
}

static void append_a_byte(int number)
{
	struct stat status;

	(void)number;
	EXPECT(write(file, "h", 1) == 1 && stat("file", &status) == 0);
	handled++;
}

/* The handler writes to the very file whose lock the interrupted call would hold. */
static void storm(int flags)
{
	struct stat status;
	sigset_t mask;
	long writes = 0;

	handled = 0;
	file = open("file", O_WRONLY | O_CREAT | O_TRUNC | O_APPEND, 0644);
	on(SIGALRM, append_a_byte, flags);
	alarm_every(200);
	for (; handled < 300; writes++)
		EXPECT(write(file, "m", 1) == 1);
	alarm_every(0);
	EXPECT(fstat(file, &status) == 0 && status.st_size == writes + handled);
	EXPECT(sigprocmask(SIG_BLOCK, NULL, &mask) == 0 && !sigismember(&mask, SIGALRM));
}

static void handlers_make_calls(void)
{
	struct sigaction old;

	storm(0);
	EXPECT(sigaction(SIGALRM, NULL, &old) == 0 && old.sa_handler == append_a_byte);
	EXPECT(!(old.sa_flags & SA_SIGINFO));
	EXPECT(sigaction(SIGSEGV, NULL, &old) == 0 && old.sa_handler == SIG_DFL);
}

static void count(int number)
{
	(void)number;
	handled++;
}

static void one_shot_handlers(void)
{
	const struct itimerval soon = {.it_value.tv_usec = 100};
	struct sigaction old;

	file_make();
	for (int round = 1; round <= 50; round++) {
		on(SIGALRM, count, SA_RESETHAND | SA_NODEFER);
		EXPECT(setitimer(ITIMER_REAL, &soon, NULL) == 0);
		while (handled < round)
			EXPECT(pwrite(file, block, sizeof(block), 0) == sizeof(block));
		EXPECT(sigaction(SIGALRM, NULL, &old) == 0 && old.sa_handler == SIG_DFL);
	}
}

static void mark_stack(int number)
{
	volatile char canary[256];

	for (size_t i = 0; i < sizeof(canary); i++)
		canary[i] = (char)i;
	for (int i = 0; i < 20; i++)
		append_a_byte(number);
	for (size_t i = 0; i < sizeof(canary); i++)
		EXPECT(canary[i] == (char)i);
}

/* Room for two signal frames, with AVX-512, and little more. The page below it faults. */
static void small_signal_stack(void)
{
	const size_t page = 4096, size = __builtin_cpu_supports("avx512f") ? 3 * page : 2 * page;
	char *memory =
		mmap(NULL, page + size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	const stack_t stack = {.ss_sp = memory + page, .ss_size = size};

	file_make();
	append_a_byte(0); /* Binding a symbol takes stack, too. */
	EXPECT(mprotect(memory, page, PROT_NONE) == 0 && sigaltstack(&stack, NULL) == 0);
	on(SIGUSR1, mark_stack, SA_ONSTACK);
	on(SIGALRM, append_a_byte, SA_ONSTACK);
	alarm_every(200);
	for (int i = 0; i < 1000; i++)
		EXPECT(raise(SIGUSR1) == 0);
	alarm_every(0);
}

static void run_grep(int number)
{
	(void)number;
	execl("/bin/grep", "grep", "-q", "^SigBlk:.0*$", "/proc/self/status", NULL);
}

static void exec_from_signal_stack(void)
{
	const stack_t stack = {.ss_sp = block, .ss_size = sizeof(block)};

	EXPECT(sigaltstack(&stack, NULL) == 0);
	on(SIGUSR1, run_grep, SA_ONSTACK | SA_NODEFER);
	EXPECT_ERROR(raise(SIGUSR1), 0);
}

static sigjmp_buf escape;

static void jump_out(int number)
{
	siglongjmp(escape, number);
}

static void handlers_jump_out(void)
{
	file_make();
	on(SIGALRM, jump_out, 0);
	if (sigsetjmp(escape, 1))
		handled++;
	else
		alarm_every(300);
	while (handled < 100)
		EXPECT(pwrite(file, block, sizeof(block), 0) == sizeof(block));
	on(SIGALRM, SIG_IGN, 0);

	on(SIGSEGV, jump_out, 0);
	if (!sigsetjmp(escape, 1))
		EXPECT(*(volatile char *)BAD_ADDRESS && 0);
}

static void unlock_at_third(int number)
{
	(void)number;
	if (++handled == 3)
		EXPECT(flock(file, LOCK_UN) == 0);
}

static void signals_end_waits(void)
{
	int other;

	file_make();
	other = open("file", O_RDWR);
	EXPECT(flock(file, LOCK_EX) == 0);
	on(SIGALRM, count, 0);
	alarm_every(5000);
	EXPECT_ERROR(flock(other, LOCK_EX), EINTR);
	alarm_every(0);

	handled = 0;
	on(SIGALRM, unlock_at_third, SA_RESTART);
	alarm_every(5000);
	EXPECT(flock(other, LOCK_EX) == 0 && handled >= 3);
	alarm_every(0);
}

static int quiet_pipe[2];

static void note_cleanup(void *unused)
{
	(void)unused;
	handled++;
}

/* With -fexceptions, the clean-up runs only if the unwinder gets here from the system call. */
static void *work_until_cancelled(void *kind)
{
	pthread_cleanup_push(note_cleanup, NULL);
	for (;;) {
		if ((intptr_t)kind == 0)
			EXPECT(read(quiet_pipe[0], block, 1) == 2);
		else if ((intptr_t)kind == 1)
			EXPECT(pwrite(file, block, sizeof(block), 0) == sizeof(block));
		else
			fcntl(file, F_OFD_SETLKW, &(struct flock){.l_type = F_WRLCK});
	}
	pthread_cleanup_pop(0);
	return NULL;
}

static void cancellation(void)
{
	file_make();
	EXPECT(pipe(quiet_pipe) == 0);
	EXPECT(fcntl(open("file", O_RDWR), F_OFD_SETLK, &(struct flock){.l_type = F_WRLCK}) == 0);
	for (intptr_t round = 0; round < 90; round++) {
		pthread_t thread;
		void *result = NULL;

		EXPECT(pthread_create(&thread, NULL, work_until_cancelled, (void *)(round % 3)) ==
		       0);
		usleep(round * 20);
		EXPECT(pthread_cancel(thread) == 0 && pthread_join(thread, &result) == 0);
		EXPECT(result == PTHREAD_CANCELED && handled == round + 1);
	}
	EXPECT(pwrite(file, "x", 1, 0) == 1);
}

static void bad_addresses(void)
{
	char *edge = mmap(NULL, 8192, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	file_make();
	EXPECT_ERROR(syscall(SYS_open, BAD_ADDRESS, O_RDONLY), EFAULT);
	EXPECT_ERROR(syscall(SYS_link, "file", NULL), EFAULT);
	EXPECT_ERROR(syscall(SYS_stat, "file", BAD_ADDRESS), EFAULT);
	EXPECT_ERROR(syscall(SYS_pwrite64, file, BAD_ADDRESS, 10, 0), EFAULT);
	EXPECT_ERROR(syscall(SYS_pread64, file, "constant", 4, 0), EFAULT);
	EXPECT_ERROR(syscall(SYS_readv, file, BAD_ADDRESS, 1), EFAULT);
	EXPECT_ERROR(syscall(SYS_getcwd, BAD_ADDRESS, 4096), EFAULT);
	EXPECT_ERROR(syscall(SYS_execve, "/bin/true", BAD_ADDRESS, NULL), EFAULT);

	/* Only as much of a buffer as is filled need exist. */
	EXPECT(munmap(edge + 4096, 4096) == 0);
	EXPECT(pread(file, edge, 8192, sizeof(block) - 100) == 100);
}

int main(int argc, char **argv)
{
	static const struct named_case cases[] = {
		{"registers", keeps_registers},
		{"handlers-make-calls", handlers_make_calls},
		{"one-shot-handlers", one_shot_handlers},
		{"small-signal-stack", small_signal_stack},
		{"exec-from-signal-stack", exec_from_signal_stack},
		{"handlers-jump-out", handlers_jump_out},
		{"signals-end-waits", signals_end_waits},
		{"cancellation", cancellation},
		{"bad-addresses", bad_addresses},
	};

	return run_case(argc, argv, cases, sizeof(cases) / sizeof(*cases));
}
