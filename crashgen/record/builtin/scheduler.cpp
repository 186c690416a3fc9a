// SPDX-License-Identifier: MIT
#include "record/builtin/scheduler.h"

#include <utility>

#include "support/errors.h"

namespace crashgen {
namespace {

constexpr size_t stack_size = 1 << 20;

/* makecontext() passes only integers to the function that it starts. */
Scheduler *starting;

} // namespace

void Scheduler::reset(uint64_t seed)
{
	count_ = 0;
	thread_ = 0;
	has_chosen_ = false;
	random_ = Random(seed);
	/* Some bugs need a fine interleaving, and some need one thread to get far ahead. */
	stride_ = 2ULL << random_.below(4);
}

void Scheduler::start()
{
	Scheduler &self = *starting;
	Thread &thread = self.threads_[self.thread_ - 1];

	try {
		(*thread.body)();
	} catch (...) {
		self.error_ = std::current_exception();
	}
	thread.body = nullptr;
}

void Scheduler::prepare(Thread &thread, const std::function<void()> &body)
{
	if (!thread.stack) {
		thread.stack = std::make_unique<Region>(stack_size, 0);
		thread.stack->resize(stack_size);
	}
	thread.body = &body;
	thread.ready = nullptr;
	getcontext(&thread.context);
	thread.context.uc_stack = {thread.stack->data(), 0, stack_size};
	thread.context.uc_link = &main_;
	makecontext(&thread.context, start, 0);
}

unsigned int Scheduler::pick(unsigned int last)
{
	std::array<unsigned int, max_threads> others{};
	unsigned int fallback = 0;
	size_t count = 0;

	for (unsigned int number = 1; number <= count_; number++) {
		const Thread &thread = threads_[number - 1];

		if (!thread.body || (thread.ready && !(*thread.ready)()))
			continue;
		if (number == last)
			fallback = number;
		else
			others[count++] = number;
	}
	return count ? others[random_.below(count)] : fallback;
}

bool Scheduler::parallel(const std::vector<std::function<void()>> &bodies)
{
	if (thread_ || bodies.size() > max_threads)
		throw BadInput("threads cannot nest, and there can be 8 at most");
	count_ = bodies.size();
	has_chosen_ |= count_ > 1;
	for (size_t i = 0; i < count_; i++)
		prepare(threads_[i], bodies[i]);

	starting = this;
	for (unsigned int next = pick(0); next; next = pick(next)) {
		thread_ = next;
		swapcontext(&main_, &threads_[next - 1].context);
		thread_ = 0;
		if (error_)
			std::rethrow_exception(std::exchange(error_, nullptr));
	}
	for (size_t i = 0; i < count_; i++)
		if (threads_[i].body)
			return false;
	return true;
}

void Scheduler::suspend()
{
	swapcontext(&threads_[thread_ - 1].context, &main_);
}

void Scheduler::yield()
{
	if (thread_ && !random_.below(stride_))
		suspend();
}

void Scheduler::wait(const std::function<bool()> &ready)
{
	Thread &thread = threads_[thread_ - 1];

	thread.ready = &ready;
	suspend();
	thread.ready = nullptr;
}

} // namespace crashgen
