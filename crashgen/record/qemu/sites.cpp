// SPDX-License-Identifier: MIT
#include "record/qemu/sites.h"

#include <algorithm>

#include "engine/trace/digest.h"
#include "engine/trace/libraries.h"
#include "record/qemu/desk.h"
#include "record/qemu/desk_format.h"

namespace crashgen::guest {
namespace {

/* As nova_flush_buffer() and PERSISTENT_BARRIER() do, by their names. */
bool serves_its_caller(const Site &frame)
{
	std::string name = frame.function;

	for (char &letter : name)
		letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
	for (const char *word : {"memcpy", "memmove", "memset", "flush_buffer", "flush_edge",
				 "clflush", "clwb", "fence", "barrier", "pmem_persist"})
		if (name.find(word) != std::string::npos)
			return true;
	return false;
}

/* A file system has a few routines that do all its flushes. Their callers tell more. */
void pass_over_helpers(std::vector<Site> &frames)
{
	const auto own = std::find_if(frames.begin(), frames.end(), [](const Site &frame) {
		return !frame.in_library && !serves_its_caller(frame);
	});

	for (auto frame = frames.begin(); own != frames.end() && frame != own; ++frame)
		frame->in_library = true;
}

/* By their paths in ref-impl/, and without the agent, which has libctu linked in. */
void name_as_in_ctfs(std::vector<Site> &frames)
{
	constexpr std::string_view root = "ref-impl/";
	const auto agent = std::find_if(frames.begin(), frames.end(), [](const Site &frame) {
		return frame.file.find("crashgen/") != std::string::npos;
	});

	/* The call `store` is the agent's own work. */
	if (std::any_of(frames.begin(), agent, [&](const Site &frame) {
		    return frame.file.find(root) != std::string::npos;
	    }))
		frames.erase(agent, frames.end());
	for (Site &frame : frames) {
		const size_t at = frame.file.rfind(root);

		if (at == std::string::npos)
			continue;
		frame.file.erase(0, at + root.size());
		frame.function = frame.function.substr(0, frame.function.find('.'));
		for (const char *file :
		     {"ctk/pm.h", "ctk/pm.c", "kmod/pm_kernel.c", "kmod/pm_kernel.h",
		      "libctu/host/guard.c", "libctu/host/pm_x86.c"})
			frame.in_library |= frame.file == file;
	}
}

} // namespace

/* Callers in no known file are the agent's, which say nothing. */
uint32_t Sites::number(std::vector<uint64_t> codes)
{
	const auto is_nameless = [this](uint64_t code) {
		return !(code & DESK_KERNEL) && !user_.knows(code);
	};

	codes.erase(std::remove_if(codes.begin() + 1, codes.end(), is_nameless), codes.end());

	const auto [known, is_new] = numbers_.try_emplace(codes, entries_.size());
	if (is_new) {
		Entry &entry = entries_.emplace_back();

		for (const uint64_t code : codes) {
			if (code & DESK_KERNEL)
				entry.in_kernel.push_back(code | -DESK_KERNEL);
			else
				entry.in_program.push_back(code);
		}
	}
	return known->second;
}

uint64_t Sites::site_hash(uint32_t index)
{
	Entry &entry = entries_.at(index);

	if (!entry.hash) {
		uint64_t hash = 0;

		for (const uint64_t address : entry.in_kernel)
			hash = combine(hash, kernel_.hash(address));
		for (const uint64_t code : entry.in_program)
			hash = combine(hash, code);
		entry.hash = hash;
	}
	return *entry.hash;
}

std::string Sites::phase(uint8_t index) const
{
	return std::string(index % first_phase_in_program ? "recovery" : "workload") +
	       (index < first_phase_in_program ? "" : ", in user space");
}

void Sites::name_all()
{
	std::set<uint64_t> addresses;

	for (size_t i = stacks_.size(); i < entries_.size(); i++) {
		addresses.insert(entries_[i].in_kernel.begin(), entries_[i].in_kernel.end());
		user_.number(entries_[i].in_program);
	}
	kernel_.look_up(addresses);
	while (stacks_.size() < entries_.size()) {
		const Entry &entry = entries_[stacks_.size()];
		std::vector<Site> frames;

		for (const uint64_t address : entry.in_kernel)
			for (const Site &frame : kernel_.frames_at(address))
				frames.push_back(frame);
		if (!entry.in_program.empty())
			for (Site &frame : user_.frames(user_.number(entry.in_program)))
				frames.push_back(std::move(frame));
		if (of_ctfs_)
			name_as_in_ctfs(frames);
		pass_over_helpers(frames);
		stacks_.push_back(lead_with_user(std::move(frames)));
	}
}

Stack Sites::stack(uint32_t index)
{
	if (index >= stacks_.size())
		name_all();
	return stacks_.at(index);
}

} // namespace crashgen::guest
