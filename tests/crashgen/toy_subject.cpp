// SPDX-License-Identifier: MIT
/* A worker for toy.c. The workload is a bug's name, and the mode says which calls to make. */
#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>

#include "record/subject.h"
#include "worker/supervisor.h"

extern "C" {
#include "toy.h"
}

namespace crashgen {
namespace {

constexpr std::array<const char *, 14> bug_names = {
	"correct",
	"no-data-fence",
	"plain-store",
	"retires-early",
	"hidden-store",
	"hidden-store-in-recovery",
	"hidden-store-in-a-used-line",
	"hidden-load",
	"null-pointer",
	"past-the-end",
	"before-the-start",
	"loops-on-image",
	"spins",
	"recurses",
};

/* Even calls append, and odd ones count. */
class Toy final : public Subject {
public:
	Toy(const Library &library, const SubjectOptions &options)
		: library_(library), mode_(options.mode)
	{
		const auto *name = std::find(bug_names.begin(), bug_names.end(), options.workload);

		if (name == bug_names.end())
			throw BadInput("no such bug: " + options.workload);
		bug_ = static_cast<toy_bug>(name - bug_names.begin());
	}

	uint64_t image_size() const override { return TOY_IMAGE_SIZE; }

	std::optional<Violation> run(Machine &machine) override
	{
		locked_ = false;
		library_.function<decltype(toy_format)>("toy_format")(image(machine));
		if (mode_ == "threads" || mode_ == "threads-unlocked" ||
		    mode_ == "threads-deadlock") {
			machine.parallel({[&] { call(machine, 1); }, [&] { call(machine, 3); }});
			return std::nullopt;
		}
		for (uint32_t number = 0; number < 3; number++)
			call(machine, number);
		if (mode_ == "aborts-in-run")
			std::abort();
		if (mode_ == "wrong-errno")
			return Violation{"errno", "ENOENT", "success", 1};
		return std::nullopt;
	}

	void recover(Machine &machine) override
	{
		uint64_t committed = 0;

		machine.read(&committed, &image(machine)->committed, sizeof(committed));
		if (committed && mode_ == "aborts-in-recovery")
			std::abort();
		library_.function<decltype(toy_recover)>("toy_recover")(image(machine), bug_);
	}

	std::string observe(Machine &machine) override
	{
		toy_view view{};

		library_.function<decltype(toy_look)>("toy_look")(image(machine), bug_, &view);
		return {reinterpret_cast<const char *>(&view), sizeof(view)};
	}

	std::optional<Violation> judge(const std::string &observation,
				       const Moment &moment) override
	{
		std::array<uint64_t, 2> begun{};
		std::array<uint64_t, 2> returned{};
		toy_view view{};

		std::memcpy(&view, observation.data(), sizeof(view));
		for (const CallMarker &marker : moment.markers)
			(marker.returned ? returned : begun)[marker.call % 2]++;
		if (view.bad_bytes)
			return Violation{"contents", "no bad bytes",
					 std::to_string(view.bad_bytes)};
		if (view.left != view.right)
			return Violation{"atomicity", "equal counters", "unequal ones"};
		if (view.records < returned[0] || view.left < returned[1])
			return Violation{"durability", "each call that returned", "fewer"};
		if (view.records > begun[0] || view.left > begun[1])
			return Violation{"foresight", "only calls that began", "more"};
		return std::nullopt;
	}

private:
	static toy *image(Machine &machine) { return reinterpret_cast<toy *>(machine.image()); }

	void call(Machine &machine, uint32_t number)
	{
		const char *name = number % 2 ? "toy_count" : "toy_append";

		machine.begin_call(number, name);
		machine.yield();
		if (mode_ != "threads-unlocked")
			machine.wait([this] { return !locked_; });
		locked_ = true;
		library_.function<decltype(toy_append)>(name)(image(machine), bug_);
		locked_ = mode_ == "threads-deadlock";
		machine.end_call(number);
	}

	const Library &library_;
	std::string mode_;
	toy_bug bug_;
	bool locked_ = false;
};

std::unique_ptr<Subject> make_toy(const Library &library, const SubjectOptions &options)
{
	return std::make_unique<Toy>(library, options);
}

} // namespace
} // namespace crashgen

int main(int argc, char **argv)
{
	return crashgen::worker_main(argc, argv, crashgen::make_toy);
}
