// SPDX-License-Identifier: MIT
/* Checks are spared only where they would have gone the same way. */
#include <gtest/gtest.h>

#include "record/builtin/recorder.h"
#include "toy_paths.h"

extern "C" {
#include "toy.h"
}

namespace crashgen::test {
namespace {

/* Its checks are shared, and by default their recipe repeats what they observed. */
struct SharingSubject final : Subject {
	std::function<void(Machine &)> recovery = [](Machine &) {};
	std::function<std::string(Machine &)> checks;
	Sharing::Recipe recipe;
	std::string key;
	int recoveries = 0, runs = 0;

	uint64_t image_size() const override { return TOY_IMAGE_SIZE; }
	std::optional<Violation> run(Machine &) override { return std::nullopt; }
	void recover(Machine &machine) override
	{
		recoveries++;
		recovery(machine);
	}
	std::string observe(Machine &machine) override
	{
		if (!machine.sharing())
			return checks(machine);
		return machine.sharing()->share(key, [&]() -> Sharing::Result {
			const std::string seen = checks(machine);

			runs++;
			return {seen, recipe ? recipe : [seen](const uint8_t *) {
					return std::string(seen);
				}};
		});
	}
	std::optional<Violation> judge(const std::string &, const Moment &) override
	{
		return std::nullopt;
	}
};

class SharingTest : public testing::Test {
protected:
	SharingTest() { start(Sharer::Policy::always); }

	void start(Sharer::Policy policy)
	{
		recorder.prepare(TOY_IMAGE_SIZE, 5, policy);
		recorder.run(subject, 0);
	}

	std::string observe() { return recorder.check(subject, true).observation; }

	std::string read(uint64_t offset, size_t length)
	{
		std::string bytes(length, '\0');

		recorder.read(bytes.data(), image + offset, length);
		return bytes;
	}

	void copy(void *to, const void *from, size_t length)
	{
		library.function<decltype(toy_copy)>("toy_copy")(to, from, length);
	}

	/* Has the library deliver bytes 64 to 128, and passes over them if it can. */
	std::string receive(const std::function<void(void *)> &afterwards)
	{
		Sharing &sharing = *recorder.sharing();
		const Sharing::Delivery &delivery = sharing.receive([&](void *buffer) {
			copy(buffer, image + 64, 64);
			afterwards(buffer);
		});

		subject.recipe = nullptr;
		if (delivery.known == 64) {
			sharing.pass_over(delivery.copies.at(0), 64);
			subject.recipe = [](const uint8_t *other) {
				return std::string(other + 64, other + 128);
			};
		}
		return {delivery.bytes, delivery.bytes + 64};
	}

	RecordedLibrary library{toy_library()};
	Recorder recorder{library};
	uint8_t *image = recorder.image();
	SharingSubject subject;
};

TEST_F(SharingTest, AByteThatOnlyTheChecksLoadTellsStatesApartAndNoOtherDoes)
{
	subject.checks = [&](Machine &) { return read(101, 3); };
	observe();
	image[100] = image[104] = 1;
	observe();
	EXPECT_EQ(subject.runs, 1);
	image[103] = 'x';
	EXPECT_EQ(observe().back(), 'x');
}

TEST_F(SharingTest, SparedChecksBringTheirLoadsEvenIfTheFirstRecoveryHadMadeThem)
{
	subject.recovery = [&](Machine &) { read(64, 8); };
	subject.checks = [&](Machine &) { return read(64, 8); };
	observe();
	subject.recovery = [](Machine &) {};

	const Outcome outcome = recorder.check(subject, true);
	EXPECT_EQ(subject.runs, 1);
	ASSERT_EQ(outcome.accesses.size(), 1U);
	EXPECT_EQ(outcome.accesses[0].packed, Access::load(64, 8).packed);
}

TEST_F(SharingTest, WhatRecoveryLeavesOutsideTheImageTellsStatesApart)
{
	char *heap = nullptr;
	auto *variable = static_cast<char *>(library.symbol("toy_sink"));

	subject.recovery = [&](Machine &machine) {
		heap = static_cast<char *>(machine.allocate(1));
		copy(heap, image, 1);
		copy(variable, image + 1, 1);
		subject.key = read(2, 1);
	};
	subject.checks = [&](Machine &) { return std::string{*heap, *variable} + subject.key; };
	for (const size_t place : {0, 1, 2}) {
		for (int i = 0; i < 10; i++)
			observe();
		image[place] = 'x';
		EXPECT_EQ(observe()[place], 'x') << place;
	}
	EXPECT_EQ(subject.runs, 4);
	EXPECT_LT(subject.recoveries, 31);
}

TEST_F(SharingTest, ChecksThatChangeAVariableAreNeverSpared)
{
	auto *variable = static_cast<char *>(library.symbol("toy_sink"));

	subject.recovery = [&](Machine &) { *variable = 0; };
	subject.checks = [&](Machine &) { return std::to_string(++*variable); };
	for (int i = 0; i < 4; i++)
		observe();
	EXPECT_EQ(subject.runs, 4);
}

TEST_F(SharingTest, BytesThatAreOnlyCopiedComeFromEachImageAndAreStillLoads)
{
	subject.checks = [&](Machine &) { return receive([](void *) {}); };
	for (uint8_t value = 0; value < 20; value++) {
		image[70] = value;

		const Outcome outcome = recorder.check(subject, true);
		EXPECT_EQ(outcome.observation.at(6), value);
		EXPECT_EQ(outcome.accesses.at(0).packed, Access::load(64, 64).packed);
	}
	EXPECT_EQ(subject.runs, 1);
}

TEST_F(SharingTest, CopiedBytesCountIfTheLibraryLooksAtThemInTheBufferOrInTheImage)
{
	for (const bool in_buffer : {true, false}) {
		uint64_t seen = 0;

		start(Sharer::Policy::always);
		subject.checks = [&](Machine &) {
			return receive([&](void *buffer) {
				copy(&seen, in_buffer ? buffer : image + 64, 8);
			});
		};
		for (uint8_t value = 0; value < 3; value++) {
			image[64] = value;
			EXPECT_EQ(observe().at(0), value);
			EXPECT_EQ(seen & 0xff, value) << in_buffer;
		}
	}
}

TEST_F(SharingTest, TheAuditRunsEveryCheckAndSeesALoadThatHadNoHook)
{
	start(Sharer::Policy::audited);
	subject.checks = [&](Machine &) { return std::to_string(image[5]); };
	for (int i = 0; i < 10; i++)
		observe();
	EXPECT_EQ(subject.runs, 10);
	image[5]++;
	EXPECT_THROW(observe(), std::runtime_error);
}

TEST_F(SharingTest, OneCheckAmongThoseThatAreSharedCanBeAudited)
{
	start(Sharer::Policy::always);
	subject.checks = [&](Machine &) { return std::to_string(image[5]); };
	for (int i = 0; i < 20; i++) {
		if (i == 10)
			recorder.audit_next_check();
		observe();
	}
	EXPECT_EQ(subject.runs, 2);
	image[5]++;
	recorder.audit_next_check();
	EXPECT_THROW(observe(), std::runtime_error);
}

/* Each access lies where the bytes loaded so far say, as in a walk over pointers. */
TEST_F(SharingTest, RandomProgramsObserveTheSameAsWithNoSharing)
{
	const auto walk = [&](uint64_t state, int steps) {
		for (; steps; steps--) {
			const uint64_t offset = mix(state) % 2000,
				       length = 1 + mix(state + 1) % 140;
			const std::string zeros(length, '\0');

			if (mix(state + 2) % 4 == 0)
				copy(image + offset, zeros.data(), length);
			state = hash_bytes(
				state,
				read(mix(state + 3) % 2 ? offset : offset / 8 * 8, length).data(),
				length);
		}
		return state;
	};
	const auto observations = [&](uint64_t seed, Sharer::Policy policy) {
		std::vector<std::string> seen;
		Random random(seed);

		std::memset(image, 0, TOY_IMAGE_SIZE);
		start(policy);
		for (int i = 0; i < 60; i++) {
			image[random.below(2200)] ^= 1;
			seen.push_back(observe());
		}
		return seen;
	};

	for (uint64_t seed = 0; seed < 100; seed++) {
		uint64_t *heap = nullptr;

		subject.recovery = [&](Machine &machine) {
			heap = static_cast<uint64_t *>(machine.allocate(8));
			*heap = walk(seed, 2) % 2;
		};
		subject.checks = [&](Machine &) {
			return std::to_string(walk(seed * 7 + *heap, 6));
		};
		ASSERT_EQ(observations(seed, Sharer::Policy::always),
			  observations(seed, Sharer::Policy::never))
			<< seed;
	}
	EXPECT_LT(subject.runs, 3000);
	EXPECT_LT(subject.recoveries, 12000);
}

} // namespace
} // namespace crashgen::test
