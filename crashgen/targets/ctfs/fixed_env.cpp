// SPDX-License-Identifier: MIT
#include "fixed_env.h"

#include <cerrno>

namespace crashgen::fs {
namespace {

/* In 2039, past every time that a workload can set. */
constexpr int64_t first_time = 2200000000000000000;
constexpr int64_t tick_length = 4000000;
constexpr int64_t downtime = 86400000000000;

uint64_t &held(ctu_lock *lock)
{
	return lock->opaque[0];
}

} // namespace

FixedEnv::FixedEnv()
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
	env_.lock_init = [](void *, ctu_lock *lock) { held(lock) = 0; };
	env_.lock = [](void *context, ctu_lock *lock) {
		Machine &machine = *self(context).machine_;

		machine.yield();
		if (held(lock))
			machine.wait([lock] { return !held(lock); });
		held(lock) = 1;
		return 0;
	};
	env_.trylock = [](void *context, ctu_lock *lock) {
		self(context).machine_->yield();
		if (held(lock))
			return -EBUSY;
		held(lock) = 1;
		return 0;
	};
	env_.unlock = [](void *context, ctu_lock *lock) {
		held(lock) = 0;
		self(context).machine_->yield();
	};
}

void FixedEnv::reset(Machine &machine, bool after_crash)
{
	machine_ = &machine;
	now_ = first_time + (after_crash ? downtime : 0);
	random_ = after_crash;
}

void FixedEnv::tick()
{
	now_ += tick_length;
}

} // namespace crashgen::fs
