// SPDX-License-Identifier: MIT
#include "record/qemu/desk.h"

#include <fcntl.h>

#include <algorithm>
#include <cstring>

#include "record/qemu/pairing.h"
#include "record/qemu/sites.h"
#include "record/qemu/turn.h"
#include "support/keys.h"
#include "support/posix.h"

namespace crashgen::guest {
namespace {

constexpr uint64_t highest_address = 1ULL << 40;
/* After a log that was longer than this, its memory is given back. */
constexpr uint64_t kept_log_bytes = 32 << 20;

desk_head head_for(Keys keys)
{
	desk_head head{};

	head.magic = DESK_MAGIC;
	head.device_address = UINT64_MAX;
	head.unit = sizeof(uint64_t);
	keys.number("device_address", head.device_address, 0, highest_address);
	keys.number("device_size", head.device_size, DESK_PAGE, highest_address);
	keys.number("unit", head.unit, sizeof(uint64_t), DESK_PAGE);
	head.locks_fence[0] = keys.flag("user_locks_fence");
	head.locks_fence[1] = keys.flag("kernel_locks_fence");
	if (!head.device_size || (head.device_address | head.device_size) % DESK_PAGE)
		throw BadInput("a guest needs device_address and device_size, in whole pages");
	if (head.unit & (head.unit - 1))
		throw BadInput("a guest's unit must be a power of two");
	return head;
}

Descriptor desk_file(uint64_t size)
{
	Descriptor file(must(memfd_create("crashgen-desk", MFD_CLOEXEC), "cannot make the desk"));

	must(ftruncate(file.get(), static_cast<off_t>(size)), "cannot size the desk");
	return file;
}

void require_sound(bool holds)
{
	if (!holds)
		throw std::runtime_error("the QEMU recorder's log is damaged");
}

/* Its elements were logged from the highest down. */
void turn_round(uint8_t *bytes, uint64_t length, unsigned int element)
{
	std::reverse(bytes, bytes + length);
	for (uint64_t at = 0; at + element <= length; at += element)
		std::reverse(bytes + at, bytes + at + element);
}

} // namespace

struct Desk::Parts {
	explicit Parts(const json::Fields &description)
		: settings(head_for(Keys(description))), size(desk_size(settings.device_size)),
		  file(desk_file(size)),
		  mapping(size, PROT_READ | PROT_WRITE, MAP_SHARED, file.get()),
		  desk(desk_parts_of(mapping.data(), settings.device_size)),
		  sites(KernelCode(Keys(description).text("symbols"),
				   Keys(description).list("code_files"),
				   Keys(description).text("file_system")),
			Keys(description).list("code_files"), Keys(description).flag("is_ctfs"))
	{
		*desk.head = settings;
	}

	void require_on_device(uint64_t offset, uint64_t length) const
	{
		require_sound(offset <= settings.device_size &&
			      length <= settings.device_size - offset);
	}

	/* Zeroes the events, the accesses and what they have touched. */
	void give_back_log() const
	{
		must(fallocate(file.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, DESK_PAGE,
			       desk.page_marks - desk.events),
		     "cannot clear the desk");
	}

	/* Moves the accesses from the @next on, up to the @end. */
	void take_accesses(uint64_t &next, uint64_t end, std::vector<Access> *to) const
	{
		require_sound(end <= DESK_MAX_ACCESSES);
		for (; next < end; next++) {
			const desk_access access = desk.accesses[next];
			const uint64_t stop = access.offset + access.length;
			const uint64_t most = stop >> 31 ? Access::longest_far : access.length;

			require_on_device(access.offset, access.length);
			std::fill(desk.touched + access.offset / DESK_LINE,
				  desk.touched + (stop + DESK_LINE - 1) / DESK_LINE, 0);
			for (uint64_t at = access.offset; to && at < stop; at += most)
				to->push_back((access.is_store ? Access::store : Access::load)(
					at, std::min(most, stop - at)));
		}
	}

	void learn_stack(const desk_event &record, const uint8_t *bytes)
	{
		std::vector<uint64_t> codes(record.length / sizeof(uint64_t));

		require_sound(!codes.empty());
		std::memcpy(codes.data(), bytes, codes.size() * sizeof(uint64_t));
		if (!site_of.count(record.stack))
			site_of[record.stack] = sites.number(std::move(codes));
	}

	void add_event(const desk_event &record, const uint8_t *bytes, uint8_t phase, Trace &to)
	{
		const auto kind = static_cast<Kind>(record.kind);

		require_sound(record.kind <= DESK_MSYNC && is_element_size(kind, record.element) &&
			      (record.element || !record.descends) && site_of.count(record.stack));
		require_on_device(record.offset, record.length);
		phase += record.in_program ? first_phase_in_program : 0;
		to.add({kind, phase, 0, site_of[record.stack], record.offset, record.length, 0,
			record.element},
		       bytes);
		if (record.descends)
			turn_round(to.payloads.data() + to.events.back().payload, record.length,
				   record.element);
	}

	const desk_head settings;
	const uint64_t size;
	const Descriptor file;
	const Mapping mapping;
	const desk_parts desk;
	Sites sites;
	Pairing pairing;
	bool has_left_trap = false;
	std::unordered_map<uint64_t, uint32_t> site_of; /* by the plugin's hash of a stack */
};

Desk::Desk(const json::Fields &description) : parts_(std::make_unique<Parts>(description)) {}

Desk::~Desk() = default;

int Desk::file() const
{
	return parts_->file.get();
}

void Desk::reset()
{
	desk_head &head = *parts_->desk.head;
	desk_head fresh = parts_->settings;

	fresh.watch = head.watch;
	fresh.stored_pages = head.stored_pages;
	head = fresh;
	parts_->give_back_log();
	parts_->pairing.let_go(); /* or all of QEMU's threads would be bound */
}

void Desk::go()
{
	parts_->has_left_trap = true;
	parts_->desk.head->processor = parts_->pairing.choose();
	turn_give(parts_->desk.head, DESK_GUEST);
}

bool Desk::wait(unsigned int milliseconds)
{
	desk_head &head = *parts_->desk.head;
	const timespec limit = {milliseconds / 1000, milliseconds % 1000 * 1000000L};

	if (!turn_await(&head, DESK_WORKER, &limit))
		return false;
	parts_->has_left_trap = false;
	if (head.problem[0])
		throw std::runtime_error(
			std::string(head.problem, strnlen(head.problem, sizeof(head.problem))));
	if (std::exchange(head.overflowed, 0))
		throw std::runtime_error(
			"the guest did more than the QEMU recorder can hold at once: "
			"1 GiB of events, or 33 million separate accesses");
	return true;
}

void Desk::watch(Watch what)
{
	parts_->desk.head->watch = (what.events ? DESK_EVENTS : 0) |
				   (what.stacks ? DESK_STACKS : 0) | (what.loads ? DESK_LOADS : 0);
}

void Desk::take(Trace *trace, std::vector<Access> *accesses, std::vector<uint32_t> *accesses_before,
		uint8_t phase)
{
	const desk_parts &desk = parts_->desk;
	const uint64_t end = std::exchange(desk.head->event_bytes, 0);
	const uint64_t access_count = std::exchange(desk.head->accesses, 0);
	uint64_t next_access = 0;

	require_sound(end <= DESK_EVENT_BYTES);
	for (uint64_t at = 0; at + sizeof(desk_event) <= end;) {
		const auto &record = *reinterpret_cast<const desk_event *>(desk.events + at);
		const uint8_t *bytes = desk.events + (at += sizeof(record));

		if (record.kind <= DESK_STREAM || record.kind == DESK_STACK) {
			if (record.length > end - at)
				break; /* QEMU was killed while it made this one longer. */
			at += desk_padded(record.length);
		}
		if (record.kind == DESK_STACK) {
			parts_->learn_stack(record, bytes);
		} else if (trace) {
			parts_->take_accesses(next_access, record.accesses, accesses);
			parts_->add_event(record, bytes, phase, *trace);
			if (accesses_before)
				accesses_before->push_back(accesses ? accesses->size() : 0);
		}
	}
	parts_->take_accesses(next_access, access_count, accesses);
	if (end + access_count * sizeof(desk_access) > kept_log_bytes)
		parts_->give_back_log();
}

std::vector<uint64_t> Desk::take_stored_pages()
{
	const desk_parts &desk = parts_->desk;
	std::vector<uint64_t> offsets(std::exchange(desk.head->stored_pages, 0));

	for (size_t i = 0; i < offsets.size(); i++) {
		offsets[i] = desk.pages[i] * DESK_PAGE;
		parts_->require_on_device(offsets[i], DESK_PAGE);
		desk.page_marks[desk.pages[i]] = false;
	}
	/* QEMU may have been killed between a store and its mark. */
	if (std::exchange(parts_->has_left_trap, false)) {
		offsets.clear();
		for (uint64_t at = 0; at < parts_->settings.device_size; at += DESK_PAGE)
			offsets.push_back(at);
	}
	return offsets;
}

void Desk::count_marks(bool counts)
{
	parts_->desk.head->counts_marks = counts;
}

/* The plugin writes 1, and an older mark holds 2. */
std::string Desk::latest_marks()
{
	uint8_t *const first = parts_->desk.code_marks, *const end = first + DESK_CODE_MARKS;
	uint64_t hash = 0;

	for (uint8_t *mark = first;
	     (mark = static_cast<uint8_t *>(std::memchr(mark, 1, end - mark)));) {
		hash = desk_mix(hash + 1, mark - first);
		*mark = 2;
	}
	return hash ? std::to_string(hash) : "";
}

std::string Desk::take_marks()
{
	uint8_t *marks = parts_->desk.code_marks;
	std::string digits;

	for (size_t at = DESK_CODE_MARKS; at; at -= 4) {
		const int digit = !!marks[at - 1] << 3 | !!marks[at - 2] << 2 |
				  !!marks[at - 3] << 1 | !!marks[at - 4];

		if (digit || !digits.empty())
			digits += "0123456789abcdef"[digit];
	}
	std::memset(marks, 0, 4 * digits.size());
	return digits;
}

Legend &Desk::legend()
{
	return parts_->sites;
}

} // namespace crashgen::guest
