// SPDX-License-Identifier: MIT
/*
 * Raw pswap and release on a bare ctk image. After a crash the pages are as before the running call
 * or as after it, and each pswap's own flag is 1 if and only if that swap is in them.
 */
#include "fs/broken.h"
#include "page_array.h"
#include "targets/targets.h"

#include "ctk/ctk.h"
#include "ctk/pm.h"

#include <algorithm>
#include <cerrno>
#include <cstring>

/* clang-format off */
#define CTK_FUNCTIONS(X) \
	X(ctk_format) X(ctk_open) X(ctk_state_size) X(ctk_recover) X(ctk_resolve) X(ctk_back) \
	X(ctk_release) X(ctk_pswap) X(ctk_free_pages) X(ctk_check) X(pm_copy) X(pm_drain)
/* clang-format on */

namespace crashgen::fs {
namespace {

constexpr int64_t max_page = 1 << 24;
/* The flags lie above every page that a workload can name. */
constexpr uint64_t flag_page = 4 * max_page;
/* A pswap's last argument: 0 for no flag, 1 for one that is clear, or this for one that is set. */
constexpr uint64_t stale_flag = 2;

bool has_stale_flag(const Call &call)
{
	return call.op == "pswap" && call.number_at(3, 0, stale_flag) == stale_flag;
}

using Page = std::array<uint64_t, page_size / sizeof(uint64_t)>;

struct Snapshot {
	PageArray pages;
	std::vector<uint64_t> flags; /* one for each call; only a pswap sets its own */

	std::string encode() const
	{
		Writer out;

		pages.write(out);
		for (const uint64_t flag : flags)
			out.number(flag);
		return out.take();
	}

	static Snapshot decode(std::string_view bytes, size_t calls)
	{
		Reader in(bytes);
		Snapshot snapshot{PageArray::read(in), std::vector<uint64_t>(calls)};

		for (uint64_t &flag : snapshot.flags)
			flag = in.number();
		return snapshot;
	}
};

class PswapSubject final : public Subject {
public:
	PswapSubject(const Library &library, Workload workload);

	uint64_t image_size() const override { return workload_.image_size; }
	std::optional<Violation> run(Machine &machine) override;
	void recover(Machine &machine) override { result_ = open(machine); }
	std::string observe(Machine &machine) override
	{
		return observation_of([&](std::string &found) { check_recovered(machine, found); });
	}
	std::optional<Violation> judge(const std::string &seen, const Moment &moment) override
	{
		return verdict_on(seen, [&](auto found) { return judge_snapshot(found, moment); });
	}

private:
	int open(Machine &machine);
	void start(Machine &machine);
	void set_stale_flags(Snapshot &model);
	void perform(size_t index, Snapshot &model);
	int64_t back(size_t index, uint64_t page, uint64_t count, Snapshot &model);
	void *page_at(uint64_t page);
	Snapshot read(Machine &machine);
	void probe(Machine &machine);
	void check_recovered(Machine &machine, std::string &snapshot);
	std::optional<Violation> judge_snapshot(std::string_view bytes, const Moment &moment) const;
	uint64_t flag_pages() const { return workload_.calls.size() / Page().size() + 1; }
	std::string refusal(int result) const
	{
		return result_name(result) + (ctk_.why ? std::string(": ") + ctk_.why : "");
	}

	struct {
#define DECLARE(name) decltype(&::name) name; /* NOLINT(bugprone-macro-parentheses) */
		CTK_FUNCTIONS(DECLARE)
#undef DECLARE
	} call_{};
	const Workload workload_;
	ctk ctk_{};
	int result_ = 0;
	uint64_t empty_ = 0;
	std::vector<std::string> expected_; /* after each number of crashed calls */
};

PswapSubject::PswapSubject(const Library &library, Workload workload)
	: workload_(std::move(workload))
{
#define LOAD(name) call_.name = library.function<decltype(::name)>(#name);
	CTK_FUNCTIONS(LOAD)
#undef LOAD
}

int PswapSubject::open(Machine &machine)
{
	ctk_ = {};
	if (const int error = call_.ctk_open(&ctk_, machine.image(), image_size()))
		return error;
	ctk_.state = static_cast<ctk_state *>(machine.allocate(call_.ctk_state_size(&ctk_)));
	return call_.ctk_recover(&ctk_);
}

void *PswapSubject::page_at(uint64_t page)
{
	uint64_t len = page_size;
	void *memory = call_.ctk_resolve(&ctk_, page * page_size, &len);

	if (!memory)
		throw Broken("usable", "page " + std::to_string(page) + " is backed",
			     "it is a hole");
	return memory;
}

int64_t PswapSubject::back(size_t index, uint64_t page, uint64_t count, Snapshot &model)
{
	const bool huge = workload_.calls[index].number_at(2, 0, 1);
	const int result = call_.ctk_back(&ctk_, page * page_size, count, huge ? 0 : CTK_NO_HUGE);
	Page words;

	for (uint64_t at = page; !result && at < page + count; at++) {
		if (model.pages.is_backed(at))
			continue;
		words.fill(PageArray::stamp(index, at));
		call_.pm_copy(page_at(at), words.data(), page_size);
		model.pages.set(at, words[0]);
	}
	call_.pm_drain();
	return result;
}

void PswapSubject::perform(size_t index, Snapshot &model)
{
	const Call &call = workload_.calls[index];
	const uint64_t a = call.number_at(0, 0, max_page), b = call.number_at(1, 0, max_page);
	const uint64_t count = call.op == "pswap" ? call.number_at(2, 0, max_page) : b;
	const uint64_t free_before = call_.ctk_free_pages(&ctk_);
	uint64_t need = count / 128 + 16; /* tables and log */
	int64_t expected = 0, result = 0;

	if (call.op == "back") {
		result = back(index, a, count, model);
		need += count;
	} else if (call.op == "release") {
		result = call_.ctk_release(&ctk_, a * page_size, count);
		model.pages.release(a, count);
		need = 0;
	} else if (call.op == "pswap") {
		const bool flagged = call.number_at(3, 0, stale_flag);
		const uint64_t flag = flagged ? flag_page * page_size + index * 8 : CTK_NO_FLAG;

		expected = std::max(a, b) - std::min(a, b) < count ? -EINVAL : 0;
		result = call_.ctk_pswap(&ctk_, a * page_size, b * page_size, count, flag, 0);
		if (result >= 0 && !expected) {
			model.pages.swap(a, b, count);
		}
		if (!expected)
			model.flags[index] = flagged && result >= 0;
	} else {
		throw BadInput(call.text + " cannot run on a bare image");
	}

	if (result == -ENOSPC && need && free_before < need + CTK_RESERVE) {
		if (!call.number)
			throw no_room_for(call);
		return;
	}
	if (std::min<int64_t>(result, 0) != expected)
		throw Broken(result == -ENOSPC ? "enospc" : "result",
			     call.text + (expected ? " gives EINVAL" : " succeeds"),
			     "it gives " + result_name(result));
}

void PswapSubject::start(Machine &machine)
{
	const uint8_t uuid[CTK_UUID_SIZE] = {1};
	int result = call_.ctk_format(machine.image(), image_size(), uuid);

	if (!result)
		result = open(machine);
	if (!result) {
		empty_ = call_.ctk_free_pages(&ctk_);
		result = call_.ctk_back(&ctk_, flag_page * page_size, flag_pages(), CTK_ZERO);
	}
	if (result)
		throw Broken("usable", "a new image can be formatted and used", refusal(result));
}

void PswapSubject::set_stale_flags(Snapshot &model)
{
	for (size_t i = 0; i < workload_.calls.size(); i++) {
		if (!has_stale_flag(workload_.calls[i]))
			continue;

		auto *page = static_cast<uint64_t *>(page_at(flag_page + i / Page().size()));

		model.flags[i] = 1;
		call_.pm_copy(page + i % Page().size(), &model.flags[i], sizeof(uint64_t));
		call_.pm_drain();
	}
}

std::optional<Violation> PswapSubject::run(Machine &machine)
{
	Snapshot model{{}, std::vector<uint64_t>(workload_.calls.size())};

	expected_.clear();
	try {
		start(machine);
		set_stale_flags(model);
		for (size_t i = 0; i < workload_.calls.size(); i++) {
			const Call &call = workload_.calls[i];

			if (call.number) {
				expected_.push_back(model.encode());
				machine.begin_call(call.number, call.text);
			}
			perform(i, model);
			machine.note_progress();
			if (call.number)
				machine.end_call(call.number);
		}
	} catch (const Broken &broken) {
		return broken.violation;
	}
	expected_.push_back(model.encode());
	return std::nullopt;
}

Snapshot PswapSubject::read(Machine &machine)
{
	Snapshot found{{}, std::vector<uint64_t>(flag_pages() * Page().size())};
	Page words;

	for (uint64_t page = 0; page < ctk_.virtual_size / page_size;) {
		uint64_t len = ctk_.virtual_size - page * page_size;
		const auto *memory = static_cast<const uint8_t *>(
			call_.ctk_resolve(&ctk_, page * page_size, &len));

		if (!len || len % page_size)
			throw Broken("usable", "ctk_resolve gives whole pages",
				     "it gives " + std::to_string(len) + " bytes");
		for (uint64_t i = 0; memory && i < len / page_size; i++) {
			if (page + i - flag_page < flag_pages())
				continue;
			machine.read(words.data(), memory + i * page_size, page_size);

			const bool whole = !std::memcmp(words.data(), &words[1], page_size - 8);

			found.pages.set(page + i, whole ? words[0] : PageArray::damaged);
		}
		page += len / page_size;
	}
	for (uint64_t i = 0; i < flag_pages(); i++)
		machine.read(&found.flags[i * words.size()], page_at(flag_page + i), page_size);
	found.flags.resize(workload_.calls.size());
	return found;
}

/* The address space still works, and gives all its pages back. */
void PswapSubject::probe(Machine &machine)
{
	const auto expect = [](int64_t result, const std::string &what) {
		if (result < 0)
			throw Broken("usable", what + " succeeds after recovery",
				     "it gives " + result_name(result));
	};
	const uint64_t word = 0x70726f6265;
	uint64_t found = 0;

	expect(call_.ctk_release(&ctk_, 0, flag_page), "release");
	expect(call_.ctk_back(&ctk_, 0, 1, 0), "back");
	call_.pm_copy(page_at(0), &word, sizeof(word));
	expect(call_.ctk_pswap(&ctk_, 0, page_size, 1, CTK_NO_FLAG, 0), "pswap");
	machine.read(&found, page_at(1), sizeof(found));
	if (found != word)
		throw Broken("usable", "a pswap after recovery moves its page", "other data comes");
	expect(call_.ctk_release(&ctk_, 0, flag_page + flag_pages()), "release");
	if (const uint64_t pages = call_.ctk_free_pages(&ctk_); pages != empty_)
		throw Broken("leak",
			     "once everything is released, " + std::to_string(empty_) +
				     " pages are free",
			     std::to_string(pages) + " pages are free");
}

void PswapSubject::check_recovered(Machine &machine, std::string &snapshot)
{
	if (result_)
		throw Broken("recovery", "ctk recovers the image", refusal(result_));
	machine.count_as_recovery(true);
	if (const int error = call_.ctk_check(&ctk_, machine.allocate(call_.ctk_state_size(&ctk_))))
		throw Broken("fsck", "the page table is sound after recovery", refusal(error));
	machine.count_as_recovery(false);
	snapshot = read(machine).encode();
	probe(machine);
}

/* Where @one first differs from @other, in the words of each. */
std::pair<std::string, std::string> contrast(const Snapshot &one, const Snapshot &other,
					     const std::vector<Call> &calls)
{
	if (const auto page = one.pages.first_difference(other.pages))
		return {one.pages.describe(*page), other.pages.describe(*page)};

	const size_t i =
		std::mismatch(one.flags.begin(), one.flags.end(), other.flags.begin()).first -
		one.flags.begin();
	const std::string flag = "the flag of `" + calls.at(i).text + "` is ";

	return {flag + std::to_string(one.flags[i]), flag + std::to_string(other.flags[i])};
}

std::optional<Violation> PswapSubject::judge_snapshot(std::string_view bytes,
						      const Moment &moment) const
{
	const std::string &before = expected_.at(moment.returned);
	const std::string &after = expected_.at(moment.returned + moment.running.size());

	if (bytes == before || bytes == after)
		return std::nullopt;

	const std::vector<Call> &calls = workload_.calls;
	const size_t running = calls.size() - (expected_.size() - 1) + moment.returned;

	/* A flag that was set is cleared before the swap. */
	if (!moment.running.empty() && has_stale_flag(calls[running])) {
		Snapshot cleared = Snapshot::decode(before, calls.size());

		cleared.flags[running] = 0;
		if (bytes == cleared.encode())
			return std::nullopt;
	}

	const Snapshot found = Snapshot::decode(bytes, calls.size());
	const auto [old_is, not_old] =
		contrast(Snapshot::decode(before, calls.size()), found, calls);
	const auto [new_is, not_new] =
		contrast(Snapshot::decode(after, calls.size()), found, calls);

	if (before == after)
		return Violation{moment.running.empty() ? "durability" : "atomicity", old_is,
				 not_old};
	return Violation{"atomicity",
			 "all is as before the call (" + old_is + "), or all is as after it (" +
				 new_is + ")",
			 not_old == not_new ? not_old : not_old + ", but " + not_new};
}

} // namespace

std::unique_ptr<Subject> make_pswap_subject(const Library &library, Workload workload)
{
	return std::make_unique<PswapSubject>(library, std::move(workload));
}

} // namespace crashgen::fs
