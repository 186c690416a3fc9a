// SPDX-License-Identifier: MIT
/*
 * two_files POOL run      sets a flag in the pool, and its value in the file "old"
 * two_files POOL check    wants the value wherever it finds the flag
 * two_files POOL each     changes other files in every way; each file is named after its way
 * two_files POOL dirty    keeps an empty file for as long as it stores to the pool
 * two_files POOL benign   does only what leaves no state outside the pool
 */
#include <semaphore.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <sys/un.h>

#include "selftest.h"

static int old(const char *name)
{
	int fd = open(name, O_RDWR);

	NEED(fd >= 0);
	return fd;
}

static void change_bytes(void)
{
	struct iovec part = {"x", 1};
	int ends[2];
	char *later = mmap(NULL, PAGE, PROT_READ, MAP_SHARED, old("mprotect"), 0);

	NEED(later != MAP_FAILED && !mprotect(later, PAGE, PROT_READ | PROT_WRITE));
	PUT8(later, 1);
	PUT8(map(NULL, PAGE, MAP_SHARED, old("mmap"), 0), 1);
	NEED(write(old("write"), "x", 1) == 1 && pwrite(old("pwrite"), "x", 1, 9) == 1);
	NEED(writev(old("writev"), &part, 1) == 1 && pwritev(old("pwritev"), &part, 1, 9) == 1);
	NEED(sendfile(old("sendfile"), old("old"), NULL, 1) == 1);
	NEED(copy_file_range(old("old"), NULL, old("copy_file_range"), NULL, 1, 0) == 1);
	NEED(!pipe(ends) && write(ends[1], "x", 1) == 1);
	NEED(splice(ends[0], NULL, old("splice"), NULL, 1, 0) == 1);
	NEED(!truncate("truncate", 1) && !ftruncate(old("ftruncate"), 1));
	NEED(!posix_fallocate(old("fallocate"), 0, 2 * PAGE));
	NEED(open("o_trunc", O_WRONLY | O_TRUNC) >= 0);
}

static void change_names(void)
{
	int here = open(".", O_RDONLY);

	NEED(open("o_creat", O_RDONLY | O_CREAT, 0600) >= 0 && creat("creat", 0600) >= 0);
	NEED(!mkdir("mkdir", 0700) && !mknod("mknod", S_IFREG | 0600, 0));
	NEED(!link("old", "link") && !symlink("old", "symlink"));
	NEED(!rename("rename", "rename_to") && !unlink("unlink") && !rmdir("rmdir"));
	NEED(write(open("filled", O_WRONLY | O_CREAT | O_EXCL, 0600), "x", 1) == 1);
	NEED(!unlink("filled") && old("opened") && !unlink("opened"));
	NEED(!chdir("/"));
	NEED(!mkdirat(here, "mkdirat", 0700) && !unlinkat(here, "unlinkat", 0));
	NEED(!linkat(here, "old", here, "linkat", 0) && !symlinkat("old", here, "symlinkat"));
	NEED(!renameat(here, "renameat", here, "renameat_to"));
}

static void leave_no_state(void)
{
	struct sockaddr_un address = {AF_UNIX, "socket"};
	int memory = memfd_create("memory", 0), reader = open("old", O_RDONLY);
	FILE *nameless = tmpfile();
	char byte = 0, scratch[] = "scratchXXXXXX", semaphore[32];
	int unnamed = mkstemp(scratch);

	NEED(!unlink(scratch) && write(unnamed, "x", 1) == 1);
	NEED(snprintf(semaphore, sizeof(semaphore), "/%s", scratch) > 0);
	NEED(sem_open(semaphore, O_CREAT, 0600, 1) != SEM_FAILED && !sem_unlink(semaphore));
	NEED(write(1, "out\n", 4) == 4 && write(2, "err\n", 4) == 4);
	NEED(write(old("/dev/null"), "x", 1) == 1 && write(old("/dev/stderr"), "x", 1) == 1);
	NEED(write(old("/proc/self/comm"), "x", 1) == 1);
	PUT8(map(NULL, PAGE, MAP_SHARED, old("/dev/zero"), 0), 1);
	NEED(!ftruncate(memory, PAGE));
	PUT8(map(NULL, PAGE, MAP_SHARED, memory, 0), 1);
	NEED(nameless && fputs("x", nameless) >= 0 && !fclose(nameless));
	NEED(read(reader, &byte, 1) == 1 && read(old("old"), &byte, 1) == 1);
	NEED(mmap(NULL, PAGE, PROT_READ, MAP_SHARED, reader, 0) != MAP_FAILED);
	PUT8(map(NULL, PAGE, MAP_PRIVATE, old("old"), 0), 1);
	NEED(!close(open("old", O_RDWR | O_CREAT, 0600)));
	NEED(!mkfifo("fifo", 0600) && write(old("fifo"), "x", 1) == 1 && !unlink("fifo"));
	NEED(!bind(socket(AF_UNIX, SOCK_STREAM, 0), (struct sockaddr *)&address, sizeof(address)));
	NEED(!unlink("socket"));
}

int main(int argc, char **argv)
{
	char *flag = map(NULL, PAGE, MAP_SHARED, open_pool(argv), 0);

	NEED(argc == 3);
	if (!strcmp(argv[2], "check"))
		return *map(NULL, PAGE, MAP_SHARED, old("old"), 0) != 5 && *flag;
	if (!strcmp(argv[2], "run"))
		PUT8(map(NULL, PAGE, MAP_SHARED, old("old"), 0), 5);
	if (!strcmp(argv[2], "benign"))
		leave_no_state();
	if (!strcmp(argv[2], "each")) {
		change_bytes();
		change_names();
	}
	if (!strcmp(argv[2], "dirty"))
		NEED(open("dirty", O_WRONLY | O_CREAT | O_EXCL, 0600) >= 0);
	PUT8(flag, 1);
	if (!strcmp(argv[2], "dirty"))
		NEED(!unlink("dirty"));
	return 0;
}
