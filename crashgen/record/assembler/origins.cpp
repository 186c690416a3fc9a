// SPDX-License-Identifier: MIT
#include "record/assembler/origins.h"

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstring>
#include <tuple>

#include "support/addr2line.h"

namespace crashgen {
namespace {

using std::string_view;

/* Code that stores, flushes and fences on its caller's behalf. */
constexpr std::array<string_view, 11> libraries = {
	"ld",      "libc",     "libpthread", "libstdc++",  "libgcc_s",  "libatomic",
	"libpmem", "libpmem2", "libpmemobj", "libpmemblk", "libpmemlog"};
constexpr std::array<string_view, 5> helper_files = {"intrin.h", "ctfs_marker.h", "ctk/pm.h",
						     "ctk/pm.c", "host/pm_x86.c"};
constexpr std::array<string_view, 2> helper_folders = {"/usr/include/", "/usr/lib/"};

struct Frame {
	uint64_t address = 0;
	string_view object;

	string_view file_name() const { return object.substr(object.rfind('/') + 1); }

	/* Empty if this is the user's own code. */
	string_view library() const
	{
		string_view name = file_name().substr(0, file_name().find_first_of(".-"));
		bool known = std::find(libraries.begin(), libraries.end(), name) != libraries.end();

		return known && object.find(".so") != string_view::npos ? name : "";
	}

	bool is_users() const
	{
		return !object.empty() && address <= UINT32_MAX && library().empty();
	}
};

std::vector<Frame> parse(string_view bytes)
{
	std::vector<Frame> frames;

	while (bytes.size() > sizeof(Frame::address)) {
		Frame &frame = frames.emplace_back();

		std::memcpy(&frame.address, bytes.data(), sizeof(frame.address));
		bytes.remove_prefix(sizeof(frame.address));
		frame.object = bytes.substr(0, bytes.find('\0'));
		bytes.remove_prefix(std::min(bytes.size(), frame.object.size() + 1));
	}
	return frames;
}

bool is_helper(string_view file)
{
	auto ends = [&](string_view end) {
		return file.size() >= end.size() && file.substr(file.size() - end.size()) == end;
	};
	auto starts = [&](string_view start) { return file.substr(0, start.size()) == start; };

	return std::any_of(helper_files.begin(), helper_files.end(), ends) ||
	       std::any_of(helper_folders.begin(), helper_folders.end(), starts);
}

class Lines {
public:
	/* Libraries are left out: reading glibc's debug information alone would take a second. */
	explicit Lines(const Stacks &stacks)
	{
		std::map<string_view, std::set<uint32_t>> wanted;

		for (const auto &stack : stacks)
			for (const Frame &frame : parse(stack.second))
				if (frame.is_users())
					wanted[frame.object].insert(frame.address);
		for (const auto &[object, addresses] : wanted)
			lines_[object] = addr2line(std::string(object), addresses);
	}

	/* The innermost line of the user's, and its frame; failing that, the best address. */
	std::pair<Site, size_t> choose(const std::vector<Frame> &frames) const
	{
		for (size_t i = 0; i < frames.size(); i++)
			if (frames[i].is_users())
				for (const Site &site : at(frames[i]))
					if (site.line && !is_helper(site.file))
						return {site, i};
		for (size_t i = 0; i < frames.size(); i++)
			if (frames[i].is_users())
				return {unnamed(frames[i], at(frames[i]).back().function), i};
		return {unnamed(frames.empty() ? Frame() : frames[0], "an unknown function"), 0};
	}

private:
	const std::vector<Site> &at(const Frame &frame) const
	{
		return lines_.at(frame.object).at(frame.address);
	}

	static Site unnamed(const Frame &frame, const std::string &function)
	{
		std::array<char, 24> address{};

		std::snprintf(address.data(), address.size(), "%s0x%lx",
			      frame.object.empty() ? "" : "+", frame.address);
		return {std::string(frame.file_name()) + address.data(), 0, function};
	}

	std::map<string_view, std::map<uint32_t, std::vector<Site>>> lines_;
};

uint8_t phase_of(const std::vector<Frame> &frames, size_t chosen, std::vector<std::string> &phases)
{
	string_view library;

	for (size_t i = 0; i <= chosen && i < frames.size(); i++)
		if (!frames[i].library().empty())
			library = frames[i].library();
	if (library.empty())
		return 0;

	size_t index = std::find(phases.begin(), phases.end(), library) - phases.begin();
	if (index == phases.size())
		phases.emplace_back(library);
	return static_cast<uint8_t>(index);
}

} // namespace

std::unordered_map<uint32_t, Origin> find_origins(const Stacks &stacks, Recording &recording)
{
	std::map<std::tuple<std::string, uint32_t, std::string>, uint32_t> numbers;
	std::unordered_map<uint32_t, Origin> origins;
	Lines lines(stacks);

	recording.phases = {"program"};
	for (const auto &[place, bytes] : stacks) {
		std::vector<Frame> frames = parse(bytes);
		auto [site, chosen] = lines.choose(frames);
		auto [known, is_new] = numbers.try_emplace({site.file, site.line, site.function},
							   recording.sites.size());

		if (is_new)
			recording.sites.push_back(site);
		origins[place] = {known->second, phase_of(frames, chosen, recording.phases)};
	}
	return origins;
}

} // namespace crashgen
