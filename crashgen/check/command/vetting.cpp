// SPDX-License-Identifier: MIT
#include "check/command/vetting.h"

#include "check/command/real_files.h"
#include "check/command/refusals.h"
#include "engine/trace/digest.h"

namespace crashgen::command {
namespace {

using Way = Request::Way;

constexpr unsigned int damaged_images = 32;

/* Each word that the run stores to gets its first value, 0, 1 or noise. */
void damage(Image &image, const std::map<uint64_t, uint64_t> &stored, Random &random)
{
	for (const auto &[line, bytes] : stored) {
		Line damaged = image.read(line);

		for (unsigned int at = 0; at < line_size; at += 8) {
			const std::array<uint64_t, 3> words = {0, 1, random.next()};
			const uint64_t choice = random.below(words.size() + 1);

			if (bytes >> at & 0xff && choice < words.size())
				std::memcpy(&damaged[at], &words[choice], 8);
		}
		image.write(line, damaged);
	}
}

/*
 * Whether @path has the same bytes in those lines as when @hash was set. A file that a checker has
 * filled from its copy has not.
 */
bool looks_as(const std::string &path, const std::map<uint64_t, uint64_t> &stored,
	      std::optional<uint64_t> &hash)
{
	const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
	uint64_t now = 0;

	for (const auto &[line, bytes] : stored) {
		Line found{};

		if (pread(file.get(), found.data(), line_size, static_cast<off_t>(line)) < 0)
			return false;
		now = hash_bytes(now, found.data(), line_size);
	}
	return std::exchange(hash, now).value_or(now) == now;
}

} // namespace

Vetting::Vetting(CommandChecker &checker, Observer &observer, Image &first, const Trace &trace,
		 Surroundings surroundings)
	: checker_(checker), pulse_([&observer] { observer.heed_interrupt(); }), image_(first),
	  surroundings_(std::move(surroundings)), outputs_(surroundings_.outputs)
{
	checker.watch(surroundings_.pool);
	require_first_image_passed();
	require_real_files_unused(trace);
	sample_ = checker.role() == Role::dump ? first_ : run(Way::sample).ending;
	require_same_output();
	if (checker.role() == Role::dump)
		require_same_last_dump(trace);
}

Reply Vetting::run(Way way)
{
	return checker_.examine(image_, way, pulse_);
}

void Vetting::require_first_image_passed()
{
	const Usage &usage = checker_.usage();
	const Layout &layout = checker_.pool().layout();
	const auto unmade =
		std::find_if(layout.entries.begin(), layout.entries.end(),
			     [](const ImageEntry &entry) { return entry.changes && !entry.size; });

	first_ = run(Way::plain).ending;
	require_outputs_unread();
	if (!first_.rule.empty())
		refuse_failing(
			checker_.role(), first_,
			unmade == layout.entries.end()
				? ""
				: "\nA crash can come before the program has made or filled " +
					  unmade->title() +
					  ", so it must accept that as missing, as empty, or as "
					  "all zeros.");
	if (!usage.instead.empty())
		throw BadInput(the_command() + " opened " + usage.instead +
			       ", and never the crash image; it must read " + the_place());
	if (usage.opens_pool)
		refuse_use_of_pool(surroundings_.pool);
	if (surroundings_.pool_is_ours && !usage.fills_pool && layout.is_one_file())
		pool_ = OutputWatch({surroundings_.pool}, false);
	/* Markers, or holes that it skips, can give it cause to read some images only. */
	if (usage.copy == Use::none && !checker_.has_markers() && layout.is_plain())
		require_copy_read();
}

/* It is shown the last image, which has every file. The search judges that later. */
void Vetting::require_real_files_unused(const Trace &trace)
{
	const Pool &pool = checker_.pool();
	const Image::Scope scope(image_);
	Usage usage;

	if (surroundings_.pool.empty() || pool.layout().is_one_file())
		return;
	image_.apply(trace);

	const RealUse use = watch_real_files(pool, [this] { run(Way::plain); });
	if (!use.opened.empty())
		refuse_use_of_pool(use.opened);
	usage.fills_pool = usage.take_turns = use.fills;
	checker_.take_usage(usage);
	if (surroundings_.pool_is_ours && !use.fills)
		pool_ = OutputWatch(real_files(pool), false);
}

/* The first image is often empty, and so leaves a dump nothing to vary in. */
void Vetting::require_same_last_dump(const Trace &trace)
{
	const Image::Scope scope(image_);

	image_.apply(trace);

	const Ending one = run(Way::sample).ending;
	if (!one.rule.empty())
		return; /* The search reports that. */
	if (const Ending other = run(Way::sample).ending;
	    other.dump != one.dump || !other.rule.empty())
		refuse_varying(Role::dump, "the run's last image", one, other);
}

void Vetting::require_same_output()
{
	const Ending again = run(Way::sample).ending;

	if (again.rule != sample_.rule || again.dump != sample_.dump)
		refuse_varying(checker_.role(), "the untouched image", sample_, again);
	if (!again.rule.empty() && again.rule != "overflow")
		refuse_varying(checker_.role(), "the untouched image", first_, again);
}

/*
 * A command may do as it likes to its copy. If what it leaves of a sound image is no longer that
 * image to it, its stores are not all recovery, and a crash among them would prove nothing.
 */
void Vetting::begin_recording()
{
	const Trace recovery = checker_.try_recording(image_, pulse_);
	const Image::Scope scope(image_);

	if (recovery.payloads.empty())
		return;
	image_.apply(recovery);
	if (const Ending after = run(Way::plain).ending;
	    !after.rule.empty() || after.dump != first_.dump)
		checker_.stop_crashing_recovery(unrepeatable(checker_.role()));
}

void Vetting::finish(bool reached_the_end)
{
	require_outputs_unread();
	if (const std::string path = pool_.read_file(); !path.empty())
		refuse_use_of_pool(path);
	if (!reached_the_end)
		return;
	require_same_output();
	require_copy_read();
	if (!checker_.sight().objected)
		require_copy_judged();
}

/* It has passed every state. That says nothing if its answer does not come from its copy. */
void Vetting::require_copy_judged()
{
	const Usage &usage = checker_.usage();
	const std::string other = usage.fills_pool ? surroundings_.pool : usage.also;
	std::optional<uint64_t> held;
	Random random(0);

	if (checker_.sight().is_known_to_read_nothing())
		throw BadInput(the_command() +
			       " never read a byte that the program stores, so it cannot tell one "
			       "crash image from another; it must judge " +
			       the_place());
	if (other.empty() || checker_.role() == Role::dump)
		return;
	for (unsigned int round = 0; round < damaged_images; round++) {
		const Image::Scope scope(image_);

		damage(image_, checker_.stored(), random);
		if (!run(Way::plain).ending.rule.empty() ||
		    (usage.take_turns && !looks_as(other, checker_.stored(), held)))
			return;
	}
	throw BadInput("the checker opened " + other + " as well as the crash image, and passed " +
		       std::to_string(damaged_images) +
		       " images that were damaged on purpose; it must judge " + the_place());
}

void Vetting::require_copy_read() const
{
	const Use use = checker_.usage().copy;

	if (use == Use::read || surroundings_.pool.empty())
		return;
	throw BadInput(the_command() + " " +
		       (use == Use::none ? "never opened the crash image"
					 : "opened the crash image, and never read it") +
		       "; it must read " + the_place());
}

void Vetting::require_outputs_unread()
{
	if (const std::string path = outputs_.read_file(); !path.empty())
		throw std::runtime_error(
			"the program wrote " + path +
			", and it was read during the checks. Only the pool is "
			"crashed, so a checker finds that file as the whole run left "
			"it; to tell it what was done before a crash, use markers");
}

std::string Vetting::the_command() const
{
	return std::string("the ") + name_of(checker_.role());
}

std::string Vetting::the_place() const
{
	return std::string("the file that takes the place of {} in ") + option_of(checker_.role());
}

void Vetting::refuse_use_of_pool(const std::string &path) const
{
	throw BadInput(the_command() + " opened " + path +
		       ", which holds no crash image; it must judge " + the_place() +
		       ". To compare that with the first image, give it a copy of the pool");
}

} // namespace crashgen::command
