// SPDX-License-Identifier: MIT
/*
 * The clock, randomness, memory and locks that libctu gets in a crash test. They give the same
 * answers in every run, so that a run can be repeated store for store. Each lock operation is a
 * point at which the machine may switch threads.
 */
#pragma once

#include "record/subject.h"

#include "ctu_env.h"

#include <cerrno>
#include <utility>

namespace crashgen::fs {

class FixedEnv {
public:
	FixedEnv()
	{
		env_.context = this;
		env_.now = [](void *context) { return self(context).now_; };
		env_.random = [](void *context, void *buf, size_t len) {
			uint64_t &state = self(context).random_;

			for (size_t i = 0; i < len; i++) {
				state = state * 6364136223846793005ULL + 1442695040888963407ULL;
				static_cast<uint8_t *>(buf)[i] = state >> 56;
			}
		};
		env_.alloc = [](void *context, size_t size) {
			return self(context).machine_->allocate(size);
		};
		env_.free = [](void *, void *) {};
		env_.lock_init = [](void *, ctu_lock *lock) { holder(lock) = 0; };
		env_.lock = [](void *context, ctu_lock *lock) {
			Machine &machine = *self(context).machine_;

			machine.yield();
			if (self(context).is_busy(lock))
				machine.wait([=] { return !self(context).is_busy(lock); });
			return self(context).take(lock);
		};
		env_.trylock = [](void *context, ctu_lock *lock) {
			self(context).machine_->yield();
			return self(context).is_busy(lock) ? -EBUSY : self(context).take(lock);
		};
		env_.unlock = [](void *context, ctu_lock *lock) {
			holder(lock) = 0;
			self(context).machine_->yield();
		};
	}
	FixedEnv(const FixedEnv &) = delete;
	FixedEnv &operator=(const FixedEnv &) = delete;

	/* Starts afresh. After a crash, the clock is later than at any time before it. */
	void reset(Machine &machine, bool after_crash)
	{
		machine_ = &machine;
		now_ = first_time + (after_crash ? downtime : 0);
		random_ = after_crash;
		process_ = 1;
	}
	/* The clock stands still between ticks. */
	void tick() { now_ += tick_length; }
	int64_t now() const { return now_; }
	/* The process that made the calls so far has died. Who takes a lock of its is told so. */
	void bury() { process_++; }

	/* All that its answers depend on. */
	std::string state() const { return std::to_string(now_) + ' ' + std::to_string(random_); }

	const ctu_env *get() const { return &env_; }

private:
	/* In 2039, past every time that a workload can set. */
	static constexpr int64_t first_time = 2200000000000000000;
	static constexpr int64_t tick_length = 4000000;
	static constexpr int64_t downtime = 86400000000000;

	bool is_busy(ctu_lock *lock) const { return holder(lock) == process_; }
	int take(ctu_lock *lock) const
	{
		return std::exchange(holder(lock), process_) ? -EOWNERDEAD : 0;
	}

	static uint64_t &holder(ctu_lock *lock) { return lock->opaque[0]; }
	static FixedEnv &self(void *context) { return *static_cast<FixedEnv *>(context); }

	ctu_env env_{};
	Machine *machine_ = nullptr;
	int64_t now_ = 0;
	uint64_t random_ = 0;
	uint64_t process_ = 1;
};

} // namespace crashgen::fs
