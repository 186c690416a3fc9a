// SPDX-License-Identifier: MIT
/*
 * Turns the journal of the Valgrind tool or the pintool into a verified trace. If the program used
 * other files, TRACE.files has the rec_use, the site and the path of each use, with a 0 after each.
 */
#include <cstdio>
#include <fstream>

#include "record/assembler/journal_reader.h"
#include "record/assembler/verify.h"

namespace {

template <typename Write>
void save(const std::string &path, Write write)
{
	std::ofstream out(path, std::ios::binary);

	write(out);
	out.close();
	if (!out)
		throw std::runtime_error("cannot write " + path);
}

} // namespace

int main(int argc, char **argv)
{
	if (argc != 6) {
		std::fputs("usage: crashgen-assemble RECORDER JOURNAL BEFORE AFTER TRACE\n",
			   stderr);
		return 2;
	}
	try {
		const std::string trace = argv[5];
		std::vector<crashgen::FileUse> uses;
		crashgen::Recording recording = crashgen::read_journal(argv[2], uses);

		crashgen::verify(recording, argv[3], argv[4]);
		recording.traits |= crashgen::verified;
		recording.recorder = argv[1];
		save(trace, [&](std::ostream &out) { crashgen::write_trace(out, recording); });
		if (!uses.empty())
			save(trace + ".files", [&](std::ostream &out) {
				for (const crashgen::FileUse &use : uses)
					out << use.how << '\0' << use.site << '\0' << use.path
					    << '\0' << use.events << '\0';
			});
	} catch (const std::exception &error) {
		std::fprintf(stderr, "%s\n", error.what());
		return 1;
	}
	return 0;
}
