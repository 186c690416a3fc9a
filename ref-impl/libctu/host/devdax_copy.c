// SPDX-License-Identifier: MIT
/*
 * A private copy of a devdax device, on which fsck tries recovery. The kernel refuses MAP_PRIVATE
 * there, and a device can be far larger than RAM. So we copy on write ourselves.
 *
 * The device is mapped read-only, and a store raises SIGSEGV. The kernel lets us replace no less
 * than the device's alignment, so a whole *granule* then becomes plain memory. That starts empty
 * and with no access, and each further fault copies a 512th of it. Thus no more is read, and no
 * more RAM is taken, than recovery and fsck come near. Since every such part can cost a kernel
 * mapping, all granules after the first few are copied whole.
 */
#include <pthread.h>
#include <sys/mman.h>

#include "devdax.h"
#include "trap.h"

#define PARTS_OF_GRANULE 512U
#define MOST_LAZY_GRANULES 32U

/* A signal has one handler, so a process has one copy at a time. */
static pthread_mutex_t copying = PTHREAD_MUTEX_INITIALIZER;
static struct {
	char *memory;
	char *device; /* a second mapping, which stays whole */
	size_t size, granule;
	struct ctk known;
	size_t lazy[MOST_LAZY_GRANULES]; /* where those granules start */
	unsigned int lazy_count;
	struct sigaction found_action;
	sigset_t found_mask;
} copy;

/* A bad page must fail only the access that wants it, and not one to its neighbour. */
static bool copy_fill(size_t at, size_t len)
{
	if (mprotect(copy.memory + at, len, PROT_READ | PROT_WRITE))
		return false;
	for (size_t page = at; page < at + len; page += CTK_PAGE) {
		bool copied = !ctk_is_bad(&copy.known, page) &&
			      pm_try_read(copy.memory + page, copy.device + page, CTK_PAGE);

		if (!copied && !trap_map(copy.memory + page, PROT_READ | PROT_WRITE))
			return false;
	}
	return true;
}

static bool copy_mend(size_t at)
{
	size_t start = align_down(at, copy.granule), len = min64(copy.granule, copy.size - start);
	size_t part = copy.granule / PARTS_OF_GRANULE;

	for (unsigned int i = 0; i < copy.lazy_count; i++) {
		if (copy.lazy[i] == start)
			return copy_fill(align_down(at, part), part);
	}
	if (mmap(copy.memory + start, len, PROT_NONE,
		 MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED, -1, 0) == MAP_FAILED)
		return false;
	if (copy.lazy_count == MOST_LAZY_GRANULES)
		return copy_fill(start, len);
	copy.lazy[copy.lazy_count++] = start;
	return true;
}

static void copy_on_signal(int number, siginfo_t *info, void *context)
{
	size_t at = (uintptr_t)info->si_addr - (uintptr_t)copy.memory;
	int kept_errno = errno;
	bool mended = info->si_code == SEGV_ACCERR && at < copy.size && copy_mend(at);

	errno = kept_errno;
	if (!mended)
		handler_pass_on(&copy.found_action, number, info, context);
}

int devdax_copy_begin(struct image *image, size_t size)
{
	const struct sigaction ours = {.sa_sigaction = copy_on_signal,
				       .sa_flags = SA_SIGINFO | SA_NODEFER | SA_ONSTACK};
	char *device = mmap(image->memory, size, PROT_READ, MAP_SHARED | MAP_FIXED, image->fd, 0);
	sigset_t faults;

	if (device != MAP_FAILED)
		device = mmap(NULL, size, PROT_READ, MAP_SHARED, image->fd, 0);
	if (device == MAP_FAILED)
		return -1;

	pthread_mutex_lock(&copying);
	image->copied = true;
	copy.memory = image->memory;
	copy.device = device;
	copy.size = size;
	copy.known = image->known;
	copy.granule = max64(image->dax_alignment, CTK_HUGE_PAGE);
	copy.lazy_count = 0;
	sigaction(SIGSEGV, &ours, &copy.found_action);
	sigemptyset(&faults);
	sigaddset(&faults, SIGSEGV);
	pthread_sigmask(SIG_UNBLOCK, &faults, &copy.found_mask);
	return 0;
}

void devdax_copy_end(struct image *image)
{
	struct sigaction now;

	pthread_sigmask(SIG_SETMASK, &copy.found_mask, NULL);
	/* A handler that has come since stays, and passes on to ours what is not its own. */
	if (sigaction(SIGSEGV, NULL, &now) == 0 && now.sa_sigaction == copy_on_signal)
		sigaction(SIGSEGV, &copy.found_action, NULL);
	munmap(copy.device, copy.size);
	copy.size = 0;
	image->copied = false;
	pthread_mutex_unlock(&copying);
}
