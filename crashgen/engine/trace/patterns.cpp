// SPDX-License-Identifier: MIT
#include "engine/trace/patterns.h"

#include <algorithm>
#include <map>

#include "engine/trace/digest.h"

namespace crashgen {
namespace {

/* Whether @offset starts a word, and whether it starts a cache line. */
uint64_t alignment_of(uint64_t offset)
{
	return (offset % 8 == 0) + (offset % 64 == 0);
}

} // namespace

uint64_t magnitude_of(uint64_t amount)
{
	return amount ? 1 + magnitude_of(amount / 4) : 0;
}

/* Where a single word lies in its line makes no odds, as it cannot tear. */
uint64_t outline_of(const Event &store)
{
	const uint64_t way = combine(static_cast<uint64_t>(store.kind), magnitude_of(store.length));

	if (store.offset % 8 + store.length <= 8)
		return way;
	return combine(way,
		       3 * alignment_of(store.offset) + alignment_of(store.offset + store.length));
}

void Patterns::add(const Trace &trace, Origin origin, Legend &legend)
{
	std::map<uint16_t, Stretch> threads;

	origin_ = origin;
	if (origin == Origin::calls)
		lines_.clear();
	for (const Event &event : trace.events) {
		if (event.kind == Kind::call_return)
			end(threads[event.thread]);
		else if (is_store(event.kind) || event.kind == Kind::fence)
			add_event(event, line_of_site(event.site, legend), threads[event.thread]);
	}
	for (auto &[thread, stretch] : threads)
		end(stretch);
}

std::vector<uint32_t> Patterns::sorted() const
{
	std::vector<uint32_t> patterns(found_.begin(), found_.end());

	std::sort(patterns.begin(), patterns.end());
	return patterns;
}

void Patterns::add_event(const Event &event, uint64_t line, Stretch &stretch)
{
	if (is_store(event.kind)) {
		note(Fact::store, line, outline_of(event));
		stretch.stores[line]++;
		stretch.unfenced.insert(line);
		return;
	}
	for (uint64_t store : stretch.unfenced)
		note(Fact::fenced_by, store, line);
	stretch.unfenced.clear();
	note(Fact::next_fence, line, stretch.last_fence);
	stretch.last_fence = line;
}

void Patterns::end(Stretch &stretch)
{
	for (const auto &[line, times] : stretch.stores)
		note(Fact::repeats, line, magnitude_of(times));
	for (uint64_t store : stretch.unfenced)
		note(Fact::fenced_by, store, 0);
	stretch = {};
}

void Patterns::note(Fact fact, uint64_t line, uint64_t detail)
{
	const uint64_t sort =
		combine(mix(static_cast<uint64_t>(origin_)), static_cast<uint64_t>(fact));

	found_.insert(static_cast<uint32_t>(combine(combine(sort, line), detail)));
}

uint64_t Patterns::line_of_site(uint32_t site, Legend &legend)
{
	auto [entry, is_new] = lines_.try_emplace(site);

	if (is_new && by_stack) {
		entry->second = legend.site_hash(site);
	} else if (is_new) {
		const std::string label = legend.site(site).label();

		entry->second = hash_bytes(0, label.data(), label.size());
	}
	return entry->second;
}

} // namespace crashgen
