// SPDX-License-Identifier: MIT
#include "check/command/markers.h"

#include <map>

#include "support/files.h"

namespace crashgen::command {
namespace {

/* A checker that was written for pmreorder expects these of @lines, with bars between them. */
std::string as_for_pmreorder(std::string_view lines)
{
	std::string joined;

	while (!lines.empty()) {
		std::string_view marker = lines.substr(0, lines.find('\n'));
		std::string_view suffix = marker.substr(std::min(marker.rfind('.'), marker.size()));

		if (suffix == ".BEGIN" || suffix == ".END")
			joined.append(joined.empty() ? "" : "|").append(marker);
		lines.remove_prefix(std::min(marker.size() + 1, lines.size()));
	}
	return joined;
}

} // namespace

std::string marker_lines(const Trace &trace)
{
	std::string lines;

	for (const Event &event : trace.events)
		if (event.kind == Kind::marker)
			lines += trace.one_line(event) + '\n';
	return lines;
}

void set_variable(const std::string &entry)
{
	static std::map<std::string, std::string> entries;
	const std::string name = entry.substr(0, entry.find('='));

	unsetenv(name.c_str());
	must(putenv((entries[name] = entry).data()), "putenv");
}

Markers::Markers(std::string lines) : lines_(std::move(lines))
{
	for (size_t at = 0; at < lines_.size(); at++)
		if (lines_[at] == '\n')
			starts_.push_back(at + 1);
}

Markers::Variables Markers::variables(size_t count) const
{
	std::string_view text = first_lines(count);
	const size_t last = count ? starts_[count - 1] : 0;

	if (text.size() > max_marker_variable)
		text.remove_prefix(text.find('\n', text.size() - max_marker_variable - 1) + 1);
	text.remove_suffix(!text.empty());
	return {
		"CTFS_MARKERS=" + std::string(text),
		"CTFS_LAST_MARKER=" + (count ? lines_.substr(last, starts_[count] - last - 1) : ""),
		"CTFS_MARKER_COUNT=" + std::to_string(count),
		"PMREORDER_MARKERS=" + as_for_pmreorder(text),
	};
}

Markers::Variables Markers::tell(size_t count, const std::string &path) const
{
	const std::string_view text = first_lines(count);
	const Descriptor file(
		must(open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600),
		     "cannot create " + path));
	Variables told = variables(count);

	write_at(file.get(), text.data(), text.size(), 0, path);
	for (const std::string &variable : told)
		set_variable(variable);
	set_variable("CTFS_MARKERS_FILE=" + path);
	return told;
}

} // namespace crashgen::command
