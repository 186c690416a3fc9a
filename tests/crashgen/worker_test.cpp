// SPDX-License-Identifier: MIT
/* The worker as the harness sees it. */
#include <gtest/gtest.h>

#include <csignal>
#include <filesystem>
#include <thread>

#include "engine/trace/trace_file.h"
#include "toy_worker.h"

namespace crashgen::test {
namespace {

class WorkerTest : public testing::Test {
protected:
	~WorkerTest() override
	{
		std::error_code ignored;

		std::filesystem::remove(file, ignored);
	}

	std::string only_failure(const json::Object &request)
	{
		Answers answers = worker.ask(request);

		EXPECT_EQ(field(answers.last, "failures"), "1") << answers.last;
		EXPECT_EQ(field(answers.failures.at(0), "confirmed"), "true");
		return answers.failures.at(0);
	}

	void expect_pass(const json::Object &request)
	{
		Answers answers = worker.ask(request);

		EXPECT_EQ(answers.failures, std::vector<std::string>());
		EXPECT_EQ(field(answers.last, "complete"), "true") << answers.last;
		EXPECT_NE(field(answers.last, "states_checked"), "0");
	}

	/* The worker's child, once it has one. */
	std::string runner() const
	{
		std::string parent = std::to_string(worker.pid());

		for (const auto &entry : std::filesystem::directory_iterator("/proc"))
			if (stat_field(entry.path().filename(), 2) == parent)
				return entry.path().filename();
		throw std::runtime_error("the worker has no child");
	}

	/* Field 1 is the state, and 2 the parent. */
	static std::string stat_field(const std::string &pid, int number)
	{
		std::ifstream in("/proc/" + pid + "/stat");
		std::string word;

		std::getline(in, word, ')');
		while (number--)
			in >> word;
		return in ? word : "";
	}

	Worker worker;
	std::string file = testing::TempDir() + "crashgen-" + std::to_string(getpid());
};

json::Object replay_of(json::Object request, const std::string &failure)
{
	return request.text("job", "replay")
		.text("state", field(failure, "state"))
		.raw("schedule", field(failure, "schedule"));
}

TEST_F(WorkerTest, ACorrectProgramPassesWithEachPhaseAndDepthCounted)
{
	std::string done = worker.ask(job("correct").text("id", "j").number("audit", 2)).last;

	EXPECT_EQ(worker.greeting, R"({"type": "ready", "protocol": 2})");
	EXPECT_EQ(field(done, "id"), "j");
	EXPECT_EQ(field(done, "failures"), "0");
	EXPECT_EQ(field(done, "bounded_points"), "0");
	EXPECT_NE(field(done, "recovery_states_checked"), "0");
	EXPECT_NE(field(done, "states_audited"), "0");
	for (const char *row :
	     {R"("call", "depth": 1)", R"("log write", "depth": 1)", R"("log commit", "depth": 1)",
	      R"("log apply", "depth": 1)", R"("return", "depth": 1)", R"("recovery", "depth": 2)"})
		EXPECT_NE(done.find(row), std::string::npos) << row;
	expect_pass(job("correct").text("model", "eadr").number("depth", 3));
	EXPECT_EQ(worker.finish(), 0);
}

TEST_F(WorkerTest, AMissingFenceIsExplainedByTheLinesThatCalledTheHelpers)
{
	std::string failure = only_failure(job("no-data-fence"));

	EXPECT_EQ(field(failure, "rule"), "contents");
	EXPECT_EQ(field(failure, "call"), "0");
	EXPECT_EQ(field(failure, "call_text"), "toy_append");
	EXPECT_EQ(field(failure, "where"), "before the fence at " + toy_site("count fence"));
	EXPECT_EQ(field(failure, "site", "durable"), toy_site("count"));
	EXPECT_EQ(field(failure, "site", "lost"), toy_site("data"));
	EXPECT_EQ(field(failure, "function", "lost"), "toy_append");
	EXPECT_EQ(field(failure, "bytes", "lost"), "64");
}

TEST_F(WorkerTest, AStoreThatBypassesTheInterfaceIsSeenAndEadrForgivesIt)
{
	std::string failure = only_failure(job("plain-store"));

	EXPECT_EQ(field(failure, "where"), "after the call returned");
	EXPECT_EQ(field(failure, "site", "lost"), toy_site("plain store"));
	expect_pass(job("plain-store").text("model", "eadr"));
}

TEST_F(WorkerTest, ABugInRecoveryNeedsDepthTwo)
{
	std::string failure = only_failure(job("retires-early"));

	EXPECT_EQ(field(failure, "depth"), "2");
	EXPECT_EQ(only_failure(replay_of(job("retires-early"), failure)), failure);
	expect_pass(job("retires-early").number("depth", 1));
}

TEST_F(WorkerTest, AReplaySavesTheImageBeforeRecovery)
{
	std::string failure = only_failure(job("no-data-fence"));

	EXPECT_EQ(only_failure(replay_of(job("no-data-fence"), failure).text("save_image", file)),
		  failure);

	std::ifstream in(file, std::ios::binary);
	const std::string image(std::istreambuf_iterator<char>(in), {});
	ASSERT_EQ(image.size(), 65536U);
	EXPECT_EQ(image[0], 1);
	EXPECT_EQ(std::count(&image[320], &image[320 + 1024], 1), 1024 - 64);
	EXPECT_EQ(image.substr(std::stoul(field(failure, "offset", "lost")), 64),
		  std::string(64, '\xdb'));
}

TEST_F(WorkerTest, ASavedTraceHoldsTheCallsAndNotTheSetUp)
{
	expect_pass(job("correct").text("save_trace", file));

	std::ifstream in(file, std::ios::binary);
	Recording recording = read_trace(in);
	const Event &copy = recording.trace.events.at(1);
	EXPECT_TRUE(recording.traits & verified);
	EXPECT_EQ(recording.trace.text(recording.trace.events[0]), "toy_append");
	EXPECT_EQ(copy.kind, Kind::stream);
	EXPECT_EQ(recording.site(copy.site).label(), toy_site("data"));
}

TEST_F(WorkerTest, ARecoveryThatMisbehavesIsAFailureAndTheWorkerGoesOn)
{
	const std::vector<std::array<std::string, 4>> cases = {
		{"null-pointer", "", "fault", "at " + toy_site("null")},
		{"past-the-end", "", "outside-image",
		 "byte 65536 of an image of 65536 bytes, at " + toy_site("past")},
		{"before-the-start", "", "outside-image",
		 "byte -1 of an image of 65536 bytes, at " + toy_site("before")},
		{"loops-on-image", "", "hang", "millions of accesses"},
		{"spins", "", "hang", "still running after 0.2 s, in toy_misbehave"},
		{"recurses", "", "fault", "in toy_recurse"},
		{"correct", "aborts-in-recovery", "fault", "the process died"},
	};

	for (const auto &[bug, mode, rule, found] : cases) {
		std::string failure =
			only_failure(job(bug, mode).raw("timeout", bug == "spins" ? "0.2" : "30"));

		EXPECT_EQ(field(failure, "rule"), rule);
		EXPECT_NE(field(failure, "found").find(found), std::string::npos) << failure;
		EXPECT_EQ(field(failure, "call_text"), "toy_count");
		expect_pass(job("correct"));
	}
}

TEST_F(WorkerTest, ARunThatGoesWrongWithNoCrashIsAFailure)
{
	for (const auto &[mode, rule] :
	     std::map<std::string, std::string>{{"wrong-errno", "errno"},
						{"aborts-in-run", "fault"},
						{"threads-deadlock", "deadlock"}}) {
		std::string failure = only_failure(job("correct", mode));

		EXPECT_EQ(field(failure, "rule"), rule);
		EXPECT_EQ(field(failure, "state"), "run");
		EXPECT_EQ(only_failure(replay_of(job("correct", mode), failure)), failure);
	}
}

TEST_F(WorkerTest, TheCauseOfAFailureWithNoCrashNamesTheOperation)
{
	const std::string cause = field(only_failure(job("correct", "wrong-errno")), "cause");

	EXPECT_EQ(cause.rfind("errno|run|toy_count|success|tests/crashgen/toy.c:", 0), 0U) << cause;
}

TEST_F(WorkerTest, AnAccessWithNoHookIsAnErrorAndNeverAPass)
{
	for (const char *bug : {"hidden-store", "hidden-store-in-recovery",
				"hidden-store-in-a-used-line", "hidden-load"}) {
		std::string error = worker.ask(job(bug).number("audit", 8)).last;

		EXPECT_EQ(field(error, "kind"), "internal") << error;
		EXPECT_NE(error.find(bug[7] == 's' ? "had no hook" : "audit failed"),
			  std::string::npos);
		expect_pass(job("correct"));
	}
}

TEST_F(WorkerTest, TheFenceAuditTellsNeededSitesFromTheRest)
{
	const std::string needed = "fence " + toy_site("data fence");
	const std::string skipped = "flush " + toy_site("count");
	auto sites = worker.ask(job("correct").text("job", "fences")).sites;

	EXPECT_EQ(field(sites[needed], "confirmed"), "true");
	EXPECT_EQ(field(sites[skipped], "needed"), "true");
	EXPECT_EQ(field(sites["fence " + toy_site("apply fence")], "needed"), "true");
	EXPECT_EQ(field(sites["fence " + toy_site("spare fence")], "needed"), "false");

	std::string failure =
		only_failure(replay_of(job("correct"), sites[needed]).text("drop", needed));
	EXPECT_EQ(field(failure, "cause"), field(sites[needed], "cause"));

	json::Object fewer = job("correct")
				     .text("job", "fences")
				     .raw("skip", json::array({json::quote(skipped)}));
	sites.erase(skipped);
	EXPECT_EQ(worker.ask(fewer).sites, sites);
}

TEST_F(WorkerTest, SchedulesFindARaceAndReplayIt)
{
	const json::Object racy = job("correct", "threads-unlocked").number("seed", 5);
	Answers answers = worker.ask(racy);

	ASSERT_FALSE(answers.failures.empty());
	for (const std::string &failure : answers.failures)
		EXPECT_EQ(only_failure(replay_of(racy, failure)), failure);
	expect_pass(job("correct", "threads"));
	EXPECT_GT(std::stoi(field(worker.ask(job("correct", "threads")).last, "schedules")), 1);
}

TEST_F(WorkerTest, AnswersDoNotDependOnTheJobsBefore)
{
	const std::vector<json::Object> jobs = {
		job("no-data-fence").number("seed", 3), job("null-pointer"),
		job("correct", "threads-unlocked"), job("retires-early")};

	for (const json::Object &request : jobs) {
		Answers old = worker.ask(request);
		Answers fresh = Worker().ask(request);

		EXPECT_EQ(old.failures, fresh.failures);
		EXPECT_EQ(old.last.substr(old.last.find("totals")),
			  fresh.last.substr(fresh.last.find("totals")));
	}
}

TEST_F(WorkerTest, JobsSentAtOnceGetTheAnswersOfJobsSentSingly)
{
	const std::vector<json::Object> jobs = {
		job("no-data-fence"), job("correct", "aborts-in-recovery"),
		job("correct"),       job("correct").text("no such key", ""),
		job("null-pointer"),  job("no such bug"),
		job("retires-early"), job("correct", "threads-unlocked")};
	const auto timeless = [](const std::string &line) {
		return line.substr(std::min(line.find("totals"), line.find("kind")));
	};
	std::string all;
	Worker single;

	for (const json::Object &request : jobs)
		all += request.str() + "\n";
	worker.send(all);
	for (const json::Object &request : jobs) {
		Answers ahead = worker.collect();
		Answers alone = single.ask(request);

		EXPECT_EQ(ahead.failures, alone.failures);
		EXPECT_EQ(timeless(ahead.last), timeless(alone.last));
	}
}

TEST_F(WorkerTest, AWrongJobIsRefusedAndTheNextOneRuns)
{
	worker.send("{not json");
	EXPECT_EQ(field(worker.collect().last, "kind"), "input");
	for (const json::Object &request :
	     {job("no such bug"), job("correct").text("job", "replay").text("state", "999:"),
	      job("correct").text("job", "replay").text("state", "1:77@0+8"),
	      job("correct").text("job", "replay").text("state", "0:/0:"),
	      job("correct").text("save_trace", file + "/no/such/folder")})
		EXPECT_EQ(field(worker.ask(request).last, "kind"), "input") << request.str();
	expect_pass(job("correct"));
	EXPECT_EQ(Worker(file).finish(), 2);
}

TEST_F(WorkerTest, ARunnerKilledFromOutsideIsReplacedAndBlamesNothing)
{
	expect_pass(job("correct"));
	kill(std::stoi(runner()), SIGKILL);
	expect_pass(job("correct"));
}

TEST_F(WorkerTest, ABusyRunnerDiesWithItsParent)
{
	expect_pass(job("correct"));

	const std::string child = runner();
	auto becomes = [&](const std::string &states) {
		for (int i = 0; i < 3000; i++) {
			if (states.find(stat_field(child, 1) + ",") != std::string::npos)
				return true;
			std::this_thread::sleep_for(std::chrono::milliseconds(10));
		}
		return false;
	};
	worker.send(job("spins").number("timeout", 100).str());
	ASSERT_TRUE(becomes("R,"));
	kill(worker.pid(), SIGKILL);
	EXPECT_TRUE(becomes("Z,")); /* or gone, with no state at all */
}

} // namespace
} // namespace crashgen::test
