// SPDX-License-Identifier: MIT
/* Mappings of files: holes, many pieces, times, advice, and buffers in them. */
#include <fcntl.h>
#include <linux/magic.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <time.h>

#include "expect.h"

#define PAGE 4096L
#define MIB (1L << 20)
#define RW (PROT_READ | PROT_WRITE)

static int file_of(const char *name, long size)
{
	int fd = open(name, O_RDWR | O_CREAT, 0644);

	EXPECT(fd >= 0 && (!size || ftruncate(fd, size) == 0));
	return fd;
}

static char *map(int fd, long len, int prot, int flags)
{
	char *memory = mmap(NULL, len, prot, flags, fd, 0);

	EXPECT(memory != MAP_FAILED);
	return memory;
}

static struct stat status_of(int fd)
{
	struct stat status;

	EXPECT(fstat(fd, &status) == 0);
	return status;
}

/* tmpfs gives a page to a hole that is read, and misses stores to a page that was read first. */
static bool on_tmpfs(void)
{
	struct statfs status;

	return statfs(".", &status) == 0 && status.f_type == TMPFS_MAGIC;
}

static void expect_success(pid_t child)
{
	int status = -1;

	EXPECT(child > 0 && waitpid(child, &status, 0) == child && status == 0);
}

static sigjmp_buf way_out;

static void leave(int number)
{
	siglongjmp(way_out, number);
}

/* The signal that a load, or a store, raises; or 0. */
static int signal_of(volatile char *at, bool store)
{
	int number = sigsetjmp(way_out, 1);

	(void)signal(SIGBUS, number ? SIG_DFL : leave);
	(void)signal(SIGSEGV, number ? SIG_DFL : leave);
	if (!number && store)
		*at = 1;
	else if (!number)
		(void)*at;
	return number;
}

/* ---- Two programs change one file at random, and compare their mappings with a model ---- */

#define SPAN (3 * MIB)

struct model {
	long size;
	unsigned int seed;
	char bytes[2 * SPAN];
};

struct player {
	struct model *model;
	int fd, host;
	char *shared, *private;
};

static long pick(struct player *player, long limit)
{
	return limit ? rand_r(&player->model->seed) % limit : 0;
}

static void model_resize(struct model *model, long size)
{
	if (size > model->size)
		memset(model->bytes + model->size, 0, size - model->size);
	model->size = size;
}

/* Changes [at, at + len), which lies inside the file, through the shared mapping. */
static void store_somehow(struct player *player, long at, const char *bytes, long len)
{
	struct iovec halves[] = {{player->shared + at, len / 2},
				 {player->shared + at + len / 2, len - len / 2}};
	int from = pick(player, 2) ? player->host : file_of("other", 0);

	EXPECT(pwrite(from, bytes, len, 0) == len);
	switch (pick(player, 3)) {
	case 0:
		memcpy(player->shared + at, bytes, len);
		break;
	case 1:
		EXPECT(pread(from, player->shared + at, len, 0) == len);
		break;
	default:
		EXPECT(preadv(from, halves, 2, 0) == len);
	}
	memcpy(player->model->bytes + at, bytes, len);
	EXPECT(from == player->host || close(from) == 0);
}

static void shift_somehow(struct player *player, long at, long len)
{
	struct model *model = player->model;
	bool inserting = pick(player, 2) && model->size + len <= SPAN;

	if (fallocate(player->fd, inserting ? FALLOC_FL_INSERT_RANGE : FALLOC_FL_COLLAPSE_RANGE, at,
		      len)) {
		EXPECT(errno == EINVAL || (errno == EOPNOTSUPP && on_tmpfs()));
	} else if (inserting) {
		memmove(model->bytes + at + len, model->bytes + at, model->size - at);
		memset(model->bytes + at, 0, len);
		model->size += len;
	} else {
		model->size -= len;
		memmove(model->bytes + at, model->bytes + at + len, model->size - at);
	}
}

static void change_somehow(struct player *player)
{
	static char bytes[100000];
	struct model *model = player->model;
	long at = pick(player, SPAN >> pick(player, 3) * 3),
	     len = 1 + pick(player, sizeof(bytes) >> pick(player, 8));
	long page = at / PAGE * PAGE, pages;
	long inside;

	len = at + len > SPAN ? SPAN - at : len;
	pages = (len + PAGE - 1) / PAGE * PAGE;
	inside = at + len > model->size ? model->size - at : len;
	memset(bytes, (int)(1 + pick(player, 255)), len);
	switch (pick(player, 12)) {
	case 0:
		EXPECT(ftruncate(player->fd, at) == 0);
		model_resize(model, at);
		break;
	case 1:
		EXPECT(ftruncate(player->fd, SPAN - at) == 0);
		model_resize(model, SPAN - at);
		break;
	case 2:
	case 3:
		EXPECT(pwrite(player->fd, bytes, len, at) == len);
		model_resize(model, at + len > model->size ? at + len : model->size);
		memcpy(model->bytes + at, bytes, len);
		break;
	case 4:
		EXPECT(fallocate(player->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, at, len) ==
		       0);
		memset(model->bytes + at, 0, len);
		break;
	case 5:
		EXPECT(fallocate(player->fd, FALLOC_FL_KEEP_SIZE, at, len) == 0);
		break;
	case 6:
		shift_somehow(player, page, pages);
		break;
	case 7:
		EXPECT(mprotect(player->shared + page, pages, PROT_NONE) == 0);
		EXPECT(mprotect(player->shared, SPAN, RW) == 0 &&
		       madvise(player->private + page, pages, MADV_DONTNEED) == 0);
		break;
	case 8:
		EXPECT(munmap(player->shared, SPAN) == 0 && munmap(player->private, SPAN) == 0);
		player->shared = map(player->fd, SPAN, RW, MAP_SHARED);
		player->private = map(player->fd, SPAN, PROT_READ, MAP_PRIVATE);
		break;
	default:
		if (inside > 0)
			store_somehow(player, at, bytes, inside);
	}
}

/* A part at a time, so that some pages are still untouched at the next change. */
static void compare_somehow(struct player *player)
{
	static char found[SPAN];
	const struct model *model = player->model;
	const char *memory = pick(player, 2) ? player->shared : player->private;
	long at = pick(player, model->size), len = pick(player, model->size - at + 1);
	int to = pick(player, 2) ? player->host : file_of("other", 0);

	if (pick(player, 3) == 0) {
		EXPECT(pwrite(to, memory + at, len, 0) == len && pread(to, found, len, 0) == len);
		EXPECT(memcmp(found, model->bytes + at, len) == 0);
	} else {
		EXPECT(memcmp(memory + at, model->bytes + at, len) == 0);
	}
	for (long i = model->size; i % PAGE; i++)
		EXPECT(memory[i] == 0);
	EXPECT(to == player->host || close(to) == 0);
	EXPECT(pread(player->fd, found, SPAN, 0) == model->size &&
	       memcmp(found, model->bytes, model->size) == 0);
}

enum {
	MODEL_FD = 30,
	TURN_FD
};

static void play(void)
{
	struct player player = {
		.model = (struct model *)map(MODEL_FD, sizeof(struct model), RW, MAP_SHARED),
		.fd = file_of("file", 0),
		.host = memfd_create("host", 0)};
	const char *steps = getenv("STEPS");
	char turn = 0;

	player.shared = map(player.fd, SPAN, RW, MAP_SHARED);
	player.private = map(player.fd, SPAN, PROT_READ, MAP_PRIVATE);
	for (long left = steps ? strtol(steps, NULL, 10) : 300; left; left--) {
		EXPECT(read(TURN_FD, &turn, 1) == 1);
		compare_somehow(&player);
		change_somehow(&player);
		compare_somehow(&player);
		EXPECT(send(TURN_FD, &turn, 1, MSG_NOSIGNAL) == 1 || left == 1);
	}
}

static void two_programs_see_one_file(void)
{
	int turns[2];
	pid_t child;

	if (fcntl(MODEL_FD, F_GETFD) == 0) {
		play();
		return;
	}
	EXPECT(dup2(memfd_create("model", 0), MODEL_FD) == MODEL_FD &&
	       ftruncate(MODEL_FD, sizeof(struct model)) == 0);
	EXPECT(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, turns) == 0 &&
	       write(turns[0], "", 1) == 1);
	child = fork();
	EXPECT(dup2(turns[!child], TURN_FD) == TURN_FD && close(turns[0]) == 0 &&
	       close(turns[1]) == 0);
	if (!child)
		execl("/proc/self/exe", "mapped", "model", ".", NULL);
	play();
	expect_success(child);
}

/* ---- Holes ---- */

static void holes_take_no_space(void)
{
	const long size = on_tmpfs() ? 8 * MIB : 300 * MIB;
	int fd = file_of("file", size), pair[2];
	char *shared = map(fd, size, RW, MAP_SHARED), *private = map(fd, size, RW, MAP_PRIVATE);

	for (long at = 0; at < size; at += 16 * PAGE)
		EXPECT(shared[at] == 0 && private[at] == 0);
	private[MIB] = 1;
	EXPECT(status_of(fd).st_blocks == 0 || on_tmpfs());
	EXPECT(munmap(private, size) == 0);
	shared[5 * MIB] = 2;
	EXPECT(status_of(fd).st_blocks * 512 <= 2 * MIB || on_tmpfs());
	EXPECT(socketpair(AF_UNIX, SOCK_STREAM, 0, pair) == 0 && write(pair[0], "text", 4) == 4);
	EXPECT(recv(pair[1], shared + 4 * MIB, size - 4 * MIB, 0) == 4 &&
	       (status_of(fd).st_blocks * 512 <= 2 * MIB || on_tmpfs()));
	EXPECT(madvise(shared, size, MADV_REMOVE) == 0 && status_of(fd).st_blocks == 0);
	EXPECT(shared[5 * MIB] == 0);
}

/* The writer does not wait for the reader, and the reader makes no call in between. */
static void a_stopped_reader_sees_a_hole_filled(void)
{
	int fd = file_of("file", MIB), status;
	pid_t child = fork(), writer;

	if (!child) {
		volatile char *memory = map(fd, MIB, PROT_READ, MAP_SHARED);
		sigset_t all;

		EXPECT(sigfillset(&all) == 0 && sigprocmask(SIG_SETMASK, &all, NULL) == 0);
		EXPECT(memory[PAGE] == 0 && raise(SIGSTOP) == 0);
		_exit(memory[PAGE] != 'x');
	}
	EXPECT(waitpid(child, &status, WUNTRACED) == child && WIFSTOPPED(status));
	writer = fork();
	if (!writer)
		execl("/bin/sh", "sh", "-c",
		      "printf x | dd of=file bs=4096 seek=1 conv=notrunc status=none", NULL);
	expect_success(writer);
	EXPECT(kill(child, SIGCONT) == 0);
	expect_success(child);
}

static void the_end_raises_sigbus(void)
{
	int fd = file_of("file", 3 * PAGE), host = memfd_create("host", 0);
	char *memory = map(fd, MIB, RW, MAP_SHARED),
	     *read_only = map(fd, MIB, PROT_READ, MAP_SHARED);

	memset(memory, 1, 3 * PAGE);
	EXPECT(signal_of(memory + 3 * PAGE, false) == SIGBUS &&
	       signal_of(memory + 3 * PAGE, true) == SIGBUS);
	EXPECT(signal_of(read_only, true) == SIGSEGV &&
	       signal_of(read_only + 3 * PAGE, true) == SIGSEGV);
	EXPECT(ftruncate(fd, 1) == 0 && status_of(fd).st_blocks == PAGE / 512);
	EXPECT(signal_of(memory + PAGE, false) == SIGBUS && memory[0] == 1 && memory[1] == 0);
	EXPECT_ERROR(write(host, memory + PAGE, 1), EFAULT);
	EXPECT_ERROR(pwrite(fd, memory + PAGE, 1, 0), EFAULT);
	EXPECT(ftruncate(host, MIB) == 0 && read(host, memory, MIB) == PAGE &&
	       lseek(host, 0, SEEK_CUR) == PAGE);
	EXPECT(ftruncate(fd, MIB) == 0 && signal_of(memory + MIB - 1, true) == 0 &&
	       read_only[MIB - 1] == 1);
}

/* ---- Times ---- */

static bool time_has_moved(int fd)
{
	static struct timespec last;
	struct timespec before = last;

	last = status_of(fd).st_mtim;
	usleep(25000);
	return last.tv_sec != before.tv_sec || last.tv_nsec != before.tv_nsec;
}

static long nanoseconds_of(struct timespec time)
{
	return time.tv_sec * 1000000000 + time.tv_nsec;
}

static void stores_move_the_time(void)
{
	const struct timespec past[2] = {{.tv_sec = 5}, {.tv_sec = 5}};
	static const char data[16 * PAGE] = {1};
	int fd = file_of("file", 0);
	struct timespec exited;
	char *memory;
	pid_t child;

	EXPECT(write(fd, data, sizeof(data)) == sizeof(data) && time_has_moved(fd));
	memory = map(fd, sizeof(data), RW, MAP_SHARED);
	EXPECT(memory[0] == 1 && !time_has_moved(fd));
	if (on_tmpfs())
		return;
	memory[0] = 2;
	EXPECT(time_has_moved(fd) && !time_has_moved(fd));
	EXPECT(msync(memory, sizeof(data), MS_SYNC) == 0 && !time_has_moved(fd));
	memory[0] = 3;
	EXPECT(time_has_moved(fd) && msync(memory, sizeof(data), MS_SYNC) == 0);

	child = fork();
	if (!child) {
		memory[8 * PAGE] = 4;
		(void)raise(SIGKILL);
	}
	EXPECT(waitpid(child, NULL, 0) == child && time_has_moved(fd));

	child = fork();
	if (!child) {
		memory[9 * PAGE] = 4;
		_exit(0);
	}
	expect_success(child);
	EXPECT(clock_gettime(CLOCK_REALTIME, &exited) == 0 && usleep(25000) == 0 &&
	       time_has_moved(fd));
	EXPECT(nanoseconds_of(status_of(fd).st_mtim) <= nanoseconds_of(exited));
	memory[PAGE] = 5;
	EXPECT(futimens(fd, past) == 0 && munmap(memory, sizeof(data)) == 0 &&
	       status_of(fd).st_mtime == 5);
}

/* ---- Calls on ranges ---- */

static int file_of_letters(void)
{
	char letters[4 * PAGE];
	int fd = file_of("file", 0);

	for (size_t i = 0; i < sizeof(letters); i++)
		letters[i] = (char)('a' + i / PAGE);
	EXPECT(write(fd, letters, sizeof(letters)) == sizeof(letters));
	return fd;
}

static void advice_is_about_the_file(void)
{
	int fd = file_of_letters(), read_only = open("file", O_RDONLY);
	char *private = map(fd, 4 * PAGE, RW, MAP_PRIVATE),
	     *shared = map(read_only, 4 * PAGE, PROT_READ, MAP_SHARED);
	pid_t child;

	private[0] = private[PAGE] = 'x';
	EXPECT(pwrite(fd, "C", 1, 2 * PAGE) == 1 && private[2 * PAGE] == 'C');
	EXPECT(madvise(private, PAGE, MADV_DONTNEED) == 0 && private[0] == 'a' &&
	       private[PAGE] == 'x');
	EXPECT(madvise(shared, 4 * PAGE, MADV_DONTNEED) == 0 &&
	       madvise(shared, PAGE, MADV_WILLNEED) == 0 && shared[0] == 'a');
	EXPECT_ERROR(madvise(private, PAGE, MADV_FREE), EINVAL);
	EXPECT_ERROR(madvise(private, PAGE, MADV_REMOVE), EACCES);
	EXPECT_ERROR(madvise(shared, PAGE, MADV_REMOVE), EACCES);
	/* On a processor with no keys, Linux refuses even the default one. */
	if (pkey_mprotect(shared, PAGE, PROT_READ, 0) == 0)
		EXPECT_ERROR(pkey_mprotect(shared, PAGE, RW, 0), EACCES);
	/* The file moves to a larger partition. */
	EXPECT(ftruncate(fd, 20 * MIB) == 0 && private[PAGE] == 'x' && private[3 * PAGE] == 'd');

	EXPECT(madvise(shared, PAGE, MADV_DONTFORK) == 0);
	child = fork();
	if (!child)
		_exit(signal_of(shared, false) != SIGSEGV || shared[PAGE] != 'b' ||
		      private[PAGE] != 'x');
	expect_success(child);
}

static void pages_can_be_rearranged(void)
{
	int fd = file_of_letters();
	char *memory = map(fd, 4 * PAGE, RW, MAP_SHARED),
	     *place = map(-1, 4 * PAGE, RW, MAP_PRIVATE | MAP_ANONYMOUS);
	char first;

	EXPECT(remap_file_pages(memory + 2 * PAGE, 2 * PAGE, 0, 0, 0) == 0);
	EXPECT(memory[2 * PAGE] == 'a' && memory[3 * PAGE] == 'b');
	memory[2 * PAGE] = 'A';
	EXPECT(pread(fd, &first, 1, 0) == 1 && first == 'A' && memory[0] == 'A');

	EXPECT(mremap(memory, 2 * PAGE, 2 * PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, place) == place);
	EXPECT(munmap(place + 2 * PAGE, 2 * PAGE) == 0 &&
	       mremap(place, 2 * PAGE, 4 * PAGE, 0) == place);
	EXPECT(place[0] == 'A' && place[3 * PAGE] == 'd' && signal_of(memory, false) == SIGSEGV);
}

static void other_calls_take_untouched_pages(void)
{
	int fd = file_of("file", 40 * PAGE), pair[2];
	char *memory = map(fd, 40 * PAGE, RW, MAP_SHARED);
	struct iovec out = {memory + 4 * PAGE, 9}, in = {memory + 8 * PAGE, 9};

	EXPECT(socketpair(AF_UNIX, SOCK_DGRAM, 0, pair) == 0 &&
	       pwrite(fd, "some text", 9, 4 * PAGE) == 9);
	EXPECT(sendmsg(pair[0], &(struct msghdr){.msg_iov = &out, .msg_iovlen = 1}, 0) == 9);
	EXPECT(recvmsg(pair[1], &(struct msghdr){.msg_iov = &in, .msg_iovlen = 1}, 0) == 9);
	EXPECT(send(pair[0], memory + 12 * PAGE, 9, 0) == 9 &&
	       recv(pair[1], memory + 16 * PAGE, 9, 0) == 9);
	EXPECT(getrandom(memory + 20 * PAGE, 9, 0) == 9 &&
	       stat("/", (struct stat *)(memory + 24 * PAGE)) == 0);
	EXPECT(pwrite(fd, "file", 5, 28 * PAGE) == 5 && access(memory + 28 * PAGE, F_OK) == 0);
	EXPECT(strcmp(memory + 8 * PAGE, "some text") == 0 && mlock(memory + 32 * PAGE, PAGE) == 0);
}

static void processes_share_a_mutex(void)
{
	struct {
		pthread_mutex_t mutex;
		int count;
	} *shared = (void *)map(file_of("file", PAGE), PAGE, RW, MAP_SHARED);
	pthread_mutexattr_t attributes;
	pid_t child;

	EXPECT(!pthread_mutexattr_init(&attributes) &&
	       !pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED));
	EXPECT(!pthread_mutex_init(&shared->mutex, &attributes));
	child = fork();
	for (int i = 0; i < 50; i++) {
		int count;

		EXPECT(!pthread_mutex_lock(&shared->mutex));
		count = shared->count;
		usleep(200);
		shared->count = count + 1;
		EXPECT(!pthread_mutex_unlock(&shared->mutex));
	}
	if (!child)
		_exit(0);
	expect_success(child);
	EXPECT(shared->count == 100);
}

int main(int argc, char **argv)
{
	static const struct named_case cases[] = {
		{"model", two_programs_see_one_file},
		{"holes", holes_take_no_space},
		{"stopped", a_stopped_reader_sees_a_hole_filled},
		{"end", the_end_raises_sigbus},
		{"times", stores_move_the_time},
		{"advice", advice_is_about_the_file},
		{"rearrange", pages_can_be_rearranged},
		{"buffers", other_calls_take_untouched_pages},
		{"mutex", processes_share_a_mutex},
	};

	return run_case(argc, argv, cases, sizeof(cases) / sizeof(*cases));
}
