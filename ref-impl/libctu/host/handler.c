// SPDX-License-Identifier: MIT
/* libctu's own handler of SIGBUS and SIGSEGV, for mounts whose caller does not pass faults on. */
#include <pthread.h>

#include "siginfo.h"
#include "view.h"

/* A mount joins the list under its mappings' lock, and so without this, which is for leaving it. */
static pthread_rwlock_t leaving = PTHREAD_RWLOCK_INITIALIZER;
static struct ctu_fs *watched;
static struct sigaction found_at_mount, found_for_bus, found_for_segv;

static bool handler_mend(int number, const siginfo_t *info, const ucontext_t *context)
{
	bool store = siginfo_was_store(context);
	uintptr_t addr = (uintptr_t)info->si_addr;
	bool mended = false;

	if (!siginfo_may_be_mended(number, info))
		return false;
	pthread_rwlock_rdlock(&leaving);
	for (struct ctu_fs *fs = __atomic_load_n(&watched, __ATOMIC_ACQUIRE); fs && !mended;
	     fs = views_of(fs)->next_watched) {
		mended = addr >= shared_load(&fs->mapped_low) &&
			 addr < shared_load(&fs->mapped_high) && views_of(fs)->count &&
			 fs->hooks->mend_fault(fs, number, info->si_addr, store);
	}
	pthread_rwlock_unlock(&leaving);
	return mended;
}

void handler_pass_on(const struct sigaction *found, int number, siginfo_t *info, void *context)
{
	if (found->sa_handler == SIG_IGN && info->si_code <= 0)
		return;
	if (found->sa_handler == SIG_DFL || found->sa_handler == SIG_IGN ||
	    (found->sa_flags & SA_RESETHAND)) {
		/* The signal comes again once we return, and meets the action that we found. */
		sigaction(number, found, NULL);
		if (!siginfo_comes_again(number, info))
			(void)raise(number);
	} else if (found->sa_flags & SA_SIGINFO) {
		found->sa_sigaction(number, info, context);
	} else {
		found->sa_handler(number);
	}
}

static void handler_on_signal(int number, siginfo_t *info, void *context)
{
	int kept_errno = errno;
	/* A guard comes first: its thread holds locks, and mending would take more. */
	bool mended = ctu_catch_signal(number, info->si_code, context) ||
		      handler_mend(number, info, context);

	errno = kept_errno;
	if (!mended)
		handler_pass_on(number == SIGBUS ? &found_for_bus : &found_for_segv, number, info,
				context);
}

static void handler_on_bad_page(int number, siginfo_t *info, void *context)
{
	if (!ctu_catch_signal(number, info->si_code, context))
		handler_pass_on(&found_at_mount, number, info, context);
}

static void handler_forked(void)
{
	pthread_rwlock_init(&leaving, NULL);
}

/* An alternate stack is used only by a program that has asked for it: it may be small. */
static void handler_install_for(int number, void (*function)(int, siginfo_t *, void *),
				struct sigaction *found)
{
	struct sigaction ours = {.sa_sigaction = function};

	sigaction(number, NULL, found);
	ours.sa_mask = found->sa_mask;
	ours.sa_flags = SA_SIGINFO | (found->sa_flags & (SA_ONSTACK | SA_NODEFER | SA_RESTART));
	sigaction(number, &ours, NULL);
}

static void handler_install(void)
{
	pthread_atfork(NULL, NULL, handler_forked);
	handler_install_for(SIGBUS, handler_on_signal, &found_for_bus);
	handler_install_for(SIGSEGV, handler_on_signal, &found_for_segv);
}

static void handler_install_guard(void)
{
	handler_install_for(SIGBUS, handler_on_bad_page, &found_at_mount);
}

/* It is a handler of its own, as the program may install one between this and a first mapping. */
void handler_guard(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, handler_install_guard);
}

void handler_watch(struct ctu_fs *fs)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	struct views *views = views_of(fs);

	if (views->watched)
		return;
	pthread_once(&once, handler_install);
	views->watched = true;
	views->next_watched = __atomic_load_n(&watched, __ATOMIC_RELAXED);
	while (!__atomic_compare_exchange_n(&watched, &views->next_watched, fs, false,
					    __ATOMIC_RELEASE, __ATOMIC_RELAXED))
		;
}

void handler_unwatch(struct ctu_fs *fs)
{
	struct ctu_fs *before = fs;

	if (!views_of(fs)->watched)
		return;
	pthread_rwlock_wrlock(&leaving);
	if (!__atomic_compare_exchange_n(&watched, &before, views_of(fs)->next_watched, false,
					 __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE)) {
		while (views_of(before)->next_watched != fs)
			before = views_of(before)->next_watched;
		views_of(before)->next_watched = views_of(fs)->next_watched;
	}
	pthread_rwlock_unlock(&leaving);
}
