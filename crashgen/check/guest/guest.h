// SPDX-License-Identifier: MIT
/*
 * A worker's guest. It lasts from job to job, since QEMU is many times faster once it has
 * translated the file system's code. Whatever may have damaged its kernel starts it again from the
 * snapshot.
 */
#pragma once

#include <set>

#include "check/guest/device.h"
#include "check/guest/emulator.h"
#include "record/library_calls.h"
#include "record/qemu/link.h"

namespace crashgen::guest {

/* What a guest has said during one run or check. */
struct Words {
	std::optional<Violation> complaint; /* its kernel's first error */
	std::string text;                   /* for the user */
};

class Guest final : public Link {
public:
	explicit Guest(json::Fields description);

	const json::Fields &description() const override { return description_; }
	uint8_t *mailbox() override { return memory_.data() + sizes_.mailbox_offset; }
	size_t mailbox_size() const override { return sizes_.mailbox; }
	void resume(unsigned int patience) override;
	uint64_t life() const override { return life_; }
	std::string take_console() override;
	void spoil() override { spoilt_ = true; }
	void note_output(std::string_view text) override { output_ += text; }
	void note_call(const char *sort, bool served, bool is_layer) override;
	void format_once(const std::string &kind, const std::function<void()> &format) override;
	int device_file() const override { return file_.get(); }
	const uint8_t *device() const override { return memory_.data(); }
	uint64_t device_size() const override { return sizes_.device; }
	void note_load(uint64_t offset, uint64_t length) override;

	unsigned int unit() const { return sizes_.unit; }
	Desk &desk() { return desk_; }
	/* It knows of every store so far. */
	Device &medium();

	/* Before each run and check. With @afresh, nothing has run in the guest before. */
	void begin(double timeout, bool afresh = false);
	/* Whether the next begin() will have to restart it. */
	bool is_spoilt() const { return spoilt_; }
	/* Where note_load() puts its loads, after those that the desk has; or null. */
	void log_loads_to(std::vector<Access> *accesses) { accesses_ = accesses; }

	/* Marks of coverage and a library's calls count only in a crashed call or a recovery. */
	void count(bool counts);
	LibraryCalls take_library_calls() { return std::exchange(library_calls_, {}); }

	/* Those since begin(). A complaint spoils the guest. */
	Words take_words();
	/* The errors since begin() came with no workload and no crash, so they are no complaints.
	 */
	void excuse_errors();
	const std::vector<std::string> &usual_errors() const { return usual_errors_; }

private:
	struct Sizes {
		uint64_t memory = 0, device = 0, mailbox_offset = 0, mailbox = 0;
		unsigned int unit = 8;

		explicit Sizes(const json::Fields &description);
	};

	void restart();
	void hear();

	const json::Fields description_;
	const Sizes sizes_;
	const Descriptor file_;
	const Mapping memory_;
	Desk desk_;
	Device device_;
	Emulator emulator_;

	uint64_t life_ = 0;
	bool spoilt_ = true;
	bool is_fresh_ = false;
	std::optional<Violation> loss_;
	double timeout_ = 0;
	std::vector<Access> *accesses_ = nullptr;

	bool counts_ = false;
	LibraryCalls library_calls_;

	std::string console_;
	size_t console_taken_ = 0;
	std::string output_;
	std::set<std::string> usual_wordings_;
	std::vector<std::string> usual_errors_;
};

} // namespace crashgen::guest
