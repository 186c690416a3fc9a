// SPDX-License-Identifier: MIT
#include "record/builtin/variables.h"

#include <link.h>

namespace crashgen {
namespace {

const void *symbol_if_any(const Library &library, const char *name)
try {
	return library.symbol(name);
} catch (const BadInput &) {
	return nullptr;
}

/* Takes the bytes from @begin to @end out of @ranges. */
void cut_out(std::vector<std::string_view> &ranges, const void *begin, const void *end)
{
	const auto *first = static_cast<const char *>(begin),
		   *last = static_cast<const char *>(end);

	for (size_t i = 0, count = ranges.size(); i < count; i++) {
		const std::string_view range = ranges[i];

		if (first >= range.data() && last <= range.data() + range.size()) {
			ranges[i] = range.substr(0, first - range.data());
			ranges.push_back(range.substr(last - range.data()));
		}
	}
}

/* All that the library can write in itself, but for what belongs to the recorder. */
std::vector<std::string_view> variables_of(const RecordedLibrary &library)
{
	struct Query {
		const RecordedLibrary &library;
		std::vector<std::string_view> ranges;
	} query{library, {}};

	dl_iterate_phdr(
		[](dl_phdr_info *info, size_t, void *data) {
			Query &found = *static_cast<Query *>(data);

			for (int i = 0; i < info->dlpi_phnum; i++) {
				const ElfW(Phdr) &part = info->dlpi_phdr[i];
				/* NOLINTNEXTLINE(performance-no-int-to-ptr): it is given as a
				 * number */
				const auto *at = reinterpret_cast<const char *>(info->dlpi_addr +
										part.p_vaddr);

				if (part.p_type == PT_LOAD && (part.p_flags & PF_W) &&
				    found.library.holds(at))
					found.ranges.emplace_back(at, part.p_memsz);
			}
			return 0;
		},
		&query);
	invariant(!query.ranges.empty());
	cut_out(query.ranges, &library.tap(), &library.tap() + 1);
	if (const void *marks = symbol_if_any(library, "crashgen_marks"))
		cut_out(query.ranges, marks, library.symbol("crashgen_marks_end"));
	for (const char *name : {"crashgen_batch", "crashgen_notes"})
		if (const auto *bounds =
			    static_cast<const void *const *>(symbol_if_any(library, name)))
			cut_out(query.ranges, bounds[0], bounds[1]);
	return query.ranges;
}

} // namespace

Variables::Variables(const RecordedLibrary &library) : ranges_(variables_of(library))
{
	for (const std::string_view range : ranges_)
		size_ += range.size();
}

std::string Variables::values() const
{
	std::string bytes;

	bytes.reserve(size_);
	for (const std::string_view range : ranges_)
		bytes += range;
	return bytes;
}

bool Variables::have(std::string_view values) const
{
	for (const std::string_view range : ranges_) {
		if (values.substr(0, range.size()) != range)
			return false;
		values.remove_prefix(range.size());
	}
	return true;
}

} // namespace crashgen
