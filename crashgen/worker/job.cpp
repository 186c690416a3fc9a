// SPDX-License-Identifier: MIT
#include "worker/job.h"

#include "search/state.h"

namespace crashgen {
namespace {

constexpr unsigned int max_depth = 4;

/* Takes keys away as they are read, so that those left are the unknown ones. */
class Keys {
public:
	explicit Keys(json::Fields fields) : fields_(std::move(fields)) {}

	template <typename Type>
	std::optional<Type> take(const std::string &key, const std::string &description)
	{
		auto node = fields_.extract(key);

		if (!node || std::holds_alternative<std::nullptr_t>(node.mapped()))
			return std::nullopt;
		if (!std::holds_alternative<Type>(node.mapped()))
			throw BadInput(key + " must be " + description);
		return std::get<Type>(std::move(node.mapped()));
	}

	std::string text(const std::string &key)
	{
		return take<std::string>(key, "a string").value_or("");
	}

	template <typename Number>
	void number(const std::string &key, Number &value, uint64_t least, uint64_t most)
	{
		std::string range = std::to_string(least) + " to " + std::to_string(most);
		uint64_t given = take<uint64_t>(key, range).value_or(value);

		if (given < least || given > most)
			throw BadInput(key + " must be " + range);
		value = static_cast<Number>(given);
	}

	void seconds(const std::string &key, double &value)
	{
		const std::string range = "more than 0 and at most 86400 seconds";
		auto field = fields_.find(key);

		if (field != fields_.end() && std::holds_alternative<uint64_t>(field->second))
			field->second = static_cast<double>(std::get<uint64_t>(field->second));
		value = take<double>(key, range).value_or(value);
		if (value <= 0 || value > 86400)
			throw BadInput(key + " must be " + range);
	}

	/* The index of the value among @names; the first is the default. */
	size_t choice(const std::string &key, const std::vector<std::string> &names)
	{
		std::string given = take<std::string>(key, "a string").value_or(names[0]);
		std::string list;

		for (size_t i = 0; i < names.size(); i++) {
			if (names[i] == given)
				return i;
			list += (i ? ", " : "") + names[i];
		}
		throw BadInput(key + " must be one of " + list);
	}

	void finish() const
	{
		if (!fields_.empty())
			throw BadInput("unknown key " + fields_.begin()->first);
	}

private:
	json::Fields fields_;
};

void check_replay(Job &job)
{
	if (job.state == state_of_run)
		return;

	size_t crashes = parse_state(job.state).size();
	if (crashes > max_depth)
		throw BadInput("a state has 4 crashes at most");
	job.depth = static_cast<unsigned int>(crashes);
}

} // namespace

void parse_job(std::string_view line, Job &job)
{
	Keys keys(json::parse(line));

	job.id = keys.text("id");
	job.task = static_cast<Job::Task>(keys.choice("job", {"search", "replay", "fences"}));
	job.subject.name = keys.text("subject");
	job.subject.workload = keys.text("workload");
	job.subject.mode = keys.text("mode");
	keys.number("seed", job.subject.seed, 0, UINT64_MAX);
	job.domain = static_cast<Domain>(keys.choice("model", {"adr", "eadr"}));
	keys.number("depth", job.depth, 1, max_depth);
	keys.number("budget", job.budget, 1, 100000000);
	keys.number("schedule", job.schedule, 0, UINT32_MAX);
	keys.number("schedules", job.schedules, 1, 1000000);
	keys.number("audit", job.audit, 0, 1000);
	keys.seconds("timeout", job.timeout);
	keys.number("max_failures", job.max_failures, 1, 10000);
	job.trace = keys.text("trace");
	job.pool = keys.text("pool");
	job.save_trace = keys.text("save_trace");
	job.save_image = keys.text("save_image");
	job.state = keys.text("state");
	job.drop = keys.text("drop");
	for (const std::string &site :
	     keys.take<json::Strings>("skip", "a list of strings").value_or(json::Strings()))
		job.skip.insert(site);
	keys.finish();

	if (job.trace.empty() != job.pool.empty() ||
	    (!job.trace.empty() && !job.save_trace.empty()))
		throw BadInput("trace and pool go together, and without save_trace");
	if (job.task == Job::Task::replay)
		check_replay(job);
	else if (!job.state.empty() || !job.drop.empty())
		throw BadInput("state and drop are for a replay job");
}

} // namespace crashgen
