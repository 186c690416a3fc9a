// SPDX-License-Identifier: MIT
/* The parts of a guest's checker that need no guest. */
#include <gtest/gtest.h>

#include "check/guest/console.h"
#include "check/guest/device.h"
#include "check/guest/kept_run.h"
#include "engine/search/cause.h"
#include "engine/trace/digest.h"
#include "support/errors.h"

namespace crashgen::guest {
namespace {

constexpr const char *panic = "<0>Kernel panic - not syncing: Fatal exception\r\n";

TEST(Console, NamesAnOopsByItsFirstLineAndItsFunction)
{
	const Violation cause =
		cause_of_panic(
			"<6>toy: mounting\r\n"
			"<1>BUG: kernel NULL pointer dereference, address: 0000000000000018\r\n"
			"<4>Oops: 0000 [#1] PREEMPT SMP NOPTI\r\n"
			"<4>RIP: 0010:toy_lookup+0x1c/0x90 [toy]\r\n" +
			std::string(panic))
			.value_or(Violation{});

	EXPECT_EQ(cause.rule, "oops");
	EXPECT_EQ(cause.found, "BUG: kernel NULL pointer dereference, address: "
			       "0000000000000018, in toy_lookup");
	EXPECT_EQ(cause.symptom, "BUG: kernel NULL pointer dereference, address: N, in toy_lookup");
}

TEST(Console, TellsWarningsAndHangsFromOopses)
{
	const auto rule_of = [](const std::string &line) {
		return cause_of_panic(line + "\r\n" + panic).value_or(Violation{}).rule;
	};

	EXPECT_EQ(rule_of("<4>WARNING: CPU: 0 PID: 9 at fs/inode.c:332 drop_nlink+0x28/0x40"),
		  "warning");
	EXPECT_EQ(rule_of("<3>INFO: task mount:91 blocked for more than 30 seconds."), "hang");
	EXPECT_EQ(rule_of("<0>watchdog: BUG: soft lockup - CPU#0 stuck for 22s!"), "hang");
	EXPECT_EQ(rule_of("<2>kernel BUG at fs/toy/log.c:12!"), "oops");
	EXPECT_EQ(rule_of("<4>toy: all is well"), "oops");
	EXPECT_FALSE(cause_of_panic("<4>WARNING: this is experimental\r\n"));
}

TEST(Console, OnlyErrorsAndWorseAreErrors)
{
	EXPECT_EQ(
		errors_in("<4>mild\r\n<3>bad\r\nno level\r\n<10>from a program\r\n<14>idle\r\n<3"),
		(std::vector<std::string>{"bad", "from a program", "<3"}));
}

TEST(Console, WordingKeepsNamesAndDropsNumbers)
{
	EXPECT_EQ(wording_of("ext4_lookup:1855: inode #12: bad 0xfe at ffffffffdeadbeef"),
		  "ext4_lookup:N: inode #N: bad N at N");
}

TEST(Console, ALongOneKeepsBothEnds)
{
	std::string console;

	for (int line = 0; line < 1000; line++)
		console += "<4>line " + std::to_string(line) + "\r\n";

	const std::string text = readable(console);
	EXPECT_EQ(text.substr(0, 14), "line 0\nline 1\n");
	EXPECT_NE(text.find("line 79\n... 900 more lines\nline 980\n"), std::string::npos);
}

TEST(Console, ALineThatItHasShownIsNotRepeatedFromTheLog)
{
	EXPECT_EQ(without_lines("mounting\nbad magic\nmagic\nbad", "oops\nbad magic\n"),
		  "mounting\nmagic\nbad");
}

TEST(Cause, DoesNotDependOnTheFolderInWhichAModuleWasBuilt)
{
	const auto cause_at = [](const std::string &file) {
		Failure failure;

		failure.violation.rule = "oops";
		failure.fault.site = {file, 12, "toy_lookup"};
		return cause_of(failure);
	};

	EXPECT_EQ(cause_at("/one/toy/dir.c"), cause_at("/another/dir.c"));
	EXPECT_NE(cause_at("/one/toy/dir.c"), cause_at("/one/toy/file.c"));
}

constexpr uint64_t device_size = 16 * Device::page;

Trace store_of(uint64_t offset, const std::vector<uint8_t> &bytes)
{
	Trace trace;

	trace.add({Kind::store, 0, 0, 0, offset, bytes.size()}, bytes.data());
	return trace;
}

Trace random_store(Random &random)
{
	const std::vector<uint8_t> bytes(1 + random.below(6000), 1 + random.below(255));

	return store_of(random.below(device_size - bytes.size()), bytes);
}

struct Bench {
	std::vector<uint8_t> memory = std::vector<uint8_t>(device_size);
	Device device{memory.data(), device_size};

	void guest_stores(const Trace &trace)
	{
		const Event &store = trace.events[0];

		std::memcpy(&memory[store.offset], trace.data(store), store.length);
		for (uint64_t at = store.offset; at < store.offset + store.length; at++)
			device.note_store(at);
	}

	bool holds(const uint8_t *bytes) const
	{
		return !std::memcmp(memory.data(), bytes, device_size);
	}
};

TEST(Device, HoldsEachImageWhateverCameBefore)
{
	for (uint64_t seed = 0; seed < 20; seed++) {
		Random random(seed);
		Bench bench;

		bench.guest_stores(random_store(random));
		bench.device.keep("blank");

		const std::vector<uint8_t> blank = bench.memory;
		for (int run = 0; run < 3; run++) {
			ASSERT_TRUE(bench.device.restore("blank"));
			ASSERT_TRUE(bench.holds(blank.data())) << seed;
			bench.guest_stores(random_store(random));
			bench.device.take();
			ASSERT_TRUE(bench.holds(bench.device.image())) << seed;

			Image image(bench.device.image(), device_size);
			for (int state = 0; state < 5; state++) {
				const Image::Scope scope(image);

				image.apply(random_store(random));
				bench.device.put(image);
				ASSERT_TRUE(bench.holds(image.data())) << seed;
				bench.guest_stores(random_store(random));
			}
		}
		EXPECT_FALSE(bench.device.restore("another"));
	}
}

TEST(Device, FindsAStoreThatTheTraceLacks)
{
	const Trace across_pages = store_of(Device::page - 2, {1, 2, 3, 4});
	Bench bench;

	bench.guest_stores(across_pages);
	EXPECT_EQ(bench.device.first_unexplained(across_pages, true), std::nullopt);
	EXPECT_EQ(bench.device.first_unexplained({}, false), Device::page - 2);

	bench.memory[5 * Device::page + 7] = 1;
	EXPECT_EQ(bench.device.first_unexplained(across_pages, true), 5 * Device::page + 7);
}

struct Lines : Legend {
	Site site(uint32_t index) override { return {"toy.c", index, "toy"}; }
	std::string phase(uint8_t) const override { return "workload"; }
};

std::string kept_text(const std::vector<uint8_t> &image)
{
	Trace trace = store_of(8, {1, 2, 3});
	Lines lines;

	trace.events[0].site = 700;
	return encode_run(named_recording(trace, lines, image.size()), image.data());
}

TEST(KeptRun, ComesBackWhole)
{
	for (uint64_t seed = 0; seed < 20; seed++) {
		std::vector<uint8_t> image(device_size, 0xdb), back(device_size, 0x55);
		Random random(seed);

		for (uint64_t run = 0; run < seed; run++)
			std::memset(&image[random.below(device_size - 99)],
				    static_cast<int>(random.below(3)), random.below(100));
		image.back() = static_cast<uint8_t>(0xdb + seed % 2);

		const std::string text = kept_text(image);
		Recording recording = decode_run(text, back.data(), device_size);

		ASSERT_EQ(back, image) << seed;
		EXPECT_LT(text.size(), device_size / 8);
		EXPECT_EQ(text.size() % 4, 0U);
		EXPECT_EQ(recording.site(recording.trace.events.at(0).site).label(), "toy.c:700");
		EXPECT_EQ(recording.trace.payloads, (std::vector<uint8_t>{1, 2, 3}));
	}
}

TEST(KeptRun, ADamagedOneIsRefused)
{
	std::vector<uint8_t> image(Device::page, 7);
	const std::string text = kept_text(image);

	EXPECT_THROW(decode_run(text, image.data(), 8), BadInput);
	for (size_t at = 0; at < text.size() - 4; at++) {
		std::string damaged = text;

		damaged[at] = damaged[at] == 'A' ? 'z' : 'A';
		EXPECT_THROW(decode_run(damaged, image.data(), image.size()), BadInput) << at;
		EXPECT_THROW(decode_run(text.substr(0, at), image.data(), image.size()), BadInput);
	}
}

} // namespace
} // namespace crashgen::guest
