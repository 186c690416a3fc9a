// SPDX-License-Identifier: MIT
#include "check/guest/guest.h"

#include <fcntl.h>

#include "check/guest/console.h"
#include "record/subject.h"
#include "support/keys.h"

namespace crashgen::guest {
namespace {

constexpr uint64_t largest_device = 2ULL << 30;
constexpr size_t most_usual_errors = 8;

Descriptor memory_of(uint64_t size)
{
	Descriptor file(must(memfd_create("guest", MFD_CLOEXEC), "cannot make the guest's device"));

	must(ftruncate(file.get(), static_cast<off_t>(size)), "cannot size the guest's device");
	return file;
}

} // namespace

Guest::Sizes::Sizes(const json::Fields &description)
{
	Keys keys(description);

	keys.number("device_size", device, Device::page, largest_device);
	keys.number("memory_size", memory, device, 2 * largest_device);
	keys.number("mailbox_offset", mailbox_offset, device, memory);
	keys.number("mailbox_size", mailbox, Device::page, memory - mailbox_offset);
	keys.number("unit", unit, 8, 4096);
}

Guest::Guest(json::Fields description)
	: description_(std::move(description)), sizes_(description_),
	  file_(memory_of(sizes_.memory)),
	  memory_(sizes_.memory, PROT_READ | PROT_WRITE, MAP_SHARED, file_.get()),
	  desk_(description_), device_(memory_.data(), sizes_.device),
	  emulator_(description_, file_.get(), desk_)
{
}

Device &Guest::medium()
{
	for (const uint64_t offset : desk_.take_stored_pages())
		device_.note_store(offset);
	return device_;
}

void Guest::begin(double timeout, bool afresh)
{
	if (spoilt_ || (afresh && !is_fresh_))
		restart();
	timeout_ = timeout;
	count(false);
	hear();
	console_.clear();
	console_taken_ = 0;
	output_.clear();
}

/* The agent was saved with an empty mailbox. */
void Guest::restart()
{
	emulator_.stop();
	medium();
	must(fallocate(file_.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
		       static_cast<off_t>(sizes_.mailbox_offset),
		       static_cast<off_t>(sizes_.mailbox)),
	     "cannot empty the mailbox");
	life_++;
	emulator_.start();
	spoilt_ = false;
	loss_.reset();
	is_fresh_ = true;
}

/* A guest that is lost stays so until begin(), so that its log can still be taken. */
void Guest::resume(unsigned int patience)
{
	if (!loss_) {
		is_fresh_ = false;
		loss_ = emulator_.run(timeout_ * patience);
		life_ += loss_.has_value();
	}
	if (loss_) {
		const Violation loss = *loss_;

		spoil();
		hear();
		throw Lost(loss, readable(console_));
	}
}

void Guest::hear()
{
	console_ += emulator_.take_console();
}

std::string Guest::take_console()
{
	hear();
	return console_.substr(std::exchange(console_taken_, console_.size()));
}

void Guest::format_once(const std::string &kind, const std::function<void()> &format)
{
	if (medium().restore(kind))
		return;
	device_.replace([this](uint8_t *memory) { std::memset(memory, poison, sizes_.device); });
	try {
		format();
	} catch (const Lost &lost) {
		throw std::runtime_error("the target cannot be formatted and mounted: " +
					 lost.violation.found + "\n" + lost.console);
	}
	excuse_errors();
	medium().keep(kind);
}

void Guest::count(bool counts)
{
	counts_ = counts;
	desk_.count_marks(counts);
}

void Guest::note_call(const char *sort, bool served, bool is_layer)
{
	if (!counts_)
		return;

	LibraryCount &calls = library_calls_[sort];

	(served ? calls.served : calls.passed)++;
	calls.is_layer = is_layer;
}

void Guest::note_load(uint64_t offset, uint64_t length)
{
	if (!accesses_ || offset >= sizes_.device)
		return;
	desk_.take(nullptr, accesses_);
	accesses_->push_back(Access::load(
		offset, std::min({length, sizes_.device - offset, largest_device - 1})));
}

Words Guest::take_words()
{
	Words words;

	hear();
	for (const std::string &error : errors_in(console_))
		if (!words.complaint && !usual_wordings_.count(wording_of(error)))
			words.complaint = complaint_of(error);
	spoilt_ |= words.complaint.has_value();
	words.text = readable(console_);
	words.text += without_lines(output_, words.text);
	return words;
}

void Guest::excuse_errors()
{
	hear();
	for (const std::string &error : errors_in(console_))
		if (usual_wordings_.insert(wording_of(error)).second &&
		    usual_errors_.size() < most_usual_errors)
			usual_errors_.push_back(error);
}

} // namespace crashgen::guest
