// SPDX-License-Identifier: MIT
#include "record/builtin/sharer.h"

namespace crashgen {
namespace {

/* States that are alike come close together in a search, so few are enough. */
constexpr size_t most_precedents = 16;
constexpr size_t most_weight = 8 << 20;
/* More would take longer to compare than the checks take to run. */
constexpr size_t most_variables = 256 << 10;
/* To remember a recovery costs about as much as to run it this often. */
constexpr unsigned int least_streak = 4;

} // namespace

Sharer::Sharer(Parts parts, uint64_t max_image)
	: parts_(std::move(parts)), tap_(parts_.library.tap()), variables_(parts_.library),
	  buffer_(tap_, reinterpret_cast<const uint64_t *>(log())), maker_(max_image)
{
}

void Sharer::reset(Policy policy)
{
	policy_ = variables_.size() > most_variables ? Policy::never : policy;
	precedents_.clear();
	weight_ = 0;
	forget_recovery();
	buffer_.mend();
}

void Sharer::forget_recovery()
{
	streak_ = 0;
	idle_.reset();
}

void Sharer::audit_next()
{
	forget_recovery();
	audited_ = true;
}

std::optional<Outcome> Sharer::recall()
{
	spared_ = false;
	variables_stood_ = streak_ && variables_.have(precedents_.front().variables);
	if (!idle_ || !variables_stood_)
		return std::nullopt;

	const Precedent &precedent = precedents_.front();
	const uint8_t *image = parts_.image.data();

	if (!idle_->reads.holds_in(image) || !precedent.reads.holds_in(image)) {
		forget_recovery();
		return std::nullopt;
	}

	Outcome outcome = idle_->outcome;

	outcome.observation = precedent.recipe(image);
	return outcome;
}

void Sharer::note(const Outcome &outcome, bool recovery_stored)
{
	audited_ = false;
	if (!spared_ || recovery_stored || outcome.fault)
		return forget_recovery();
	if (++streak_ < least_streak || !variables_stood_)
		return;
	idle_ = {maker_.make(outcome.accesses.data(), 0, outcome.accesses_before.back(), {},
			     parts_.image.data(), parts_.image.size()),
		 outcome};
}

std::string Sharer::share(const std::string &key, const std::function<Result()> &check)
{
	const Precedent *precedent = find(key);

	if (!precedent)
		return run_and_keep(key, check);

	std::string observation = precedent->recipe(parts_.image.data());

	if (policy_ == Policy::always && !audited_) {
		spared_ = true;
		report(precedent->reads);
	} else if (run(check).observation != observation) {
		throw std::runtime_error("the audit failed: the checks went differently on two "
					 "recovered images in which they loaded the same bytes");
	}
	return observation;
}

const Sharer::Precedent *Sharer::find(const std::string &key)
{
	const auto found =
		std::find_if(precedents_.begin(), precedents_.end(), [&](const Precedent &old) {
			return old.fuel < tap_.fuel && old.key == key &&
			       variables_.have(old.variables) && old.heap == heap() &&
			       old.reads.holds_in(parts_.image.data());
		});

	if (found == precedents_.end())
		return nullptr;
	if (found != precedents_.begin())
		forget_recovery();
	precedents_.splice(precedents_.begin(), precedents_, found);
	return &*found;
}

/* The log has room, as the fuel would have lasted. */
void Sharer::report(const ReadSet &reads)
{
	tap_.cursor = std::transform(reads.accesses().begin(), reads.accesses().end(), tap_.cursor,
				     [](Access access) { return access.packed; });
}

/* Leaves the image as it found it. */
Sharing::Result Sharer::run(const std::function<Result()> &check)
{
	journal_start_ = parts_.journal.bytes();
	omissions_.clear();

	Result result = check();

	parts_.journal.undo_to(journal_start_);
	return result;
}

std::string Sharer::run_and_keep(const std::string &key, const std::function<Result()> &check)
{
	Precedent made{key, variables_.values(), std::string(heap()), {}, tap_.fuel, nullptr, 0};
	const size_t first = logged();

	/* The next recovery may not load what this one did, so the check's log must stand alone. */
	parts_.forget_marks();

	Result result = run(check);

	/* To be spared, a check must leave nothing behind that the next recovery could find. */
	if (!result.recipe || !variables_.have(made.variables))
		return std::move(result.observation);
	made.reads = maker_.make(log(), first, logged(), omissions_, parts_.image.data(),
				 parts_.image.size());
	made.fuel -= tap_.fuel;
	made.recipe = std::move(result.recipe);
	/* A recipe holds about as much as the observation. */
	made.weight = made.variables.size() + made.heap.size() + made.reads.weight() +
		      result.observation.size();
	tap_.cursor -= logged() - first;
	report(made.reads);
	keep(std::move(made));
	return std::move(result.observation);
}

void Sharer::keep(Precedent precedent)
{
	weight_ += precedent.weight;
	precedents_.push_front(std::move(precedent));
	while (precedents_.size() > most_precedents || weight_ > most_weight) {
		weight_ -= precedents_.back().weight;
		precedents_.pop_back();
	}
}

bool Sharer::has_stored_to(uint64_t offset, uint64_t length) const
{
	const uint8_t *begin = parts_.image.data() + offset;
	bool found = false;

	parts_.journal.for_each(
		[&](const uint8_t *at, size_t size) {
			found |= at < begin + length && begin < at + size;
		},
		journal_start_);
	return found;
}

void Sharer::pass_over(const Copy &copy, uint64_t length)
{
	invariant(length <= copy.length);
	if (copy.load < logged())
		omissions_[copy.load] = length;
}

std::string_view Sharer::heap() const
{
	return {reinterpret_cast<const char *>(parts_.heap.data()), parts_.allocated};
}

} // namespace crashgen
