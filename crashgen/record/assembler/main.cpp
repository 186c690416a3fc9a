// SPDX-License-Identifier: MIT
/*
 * Turns the journal of the Valgrind tool or the pintool into a verified trace. If the program used
 * other files, TRACE.files has the rec_use, the site and the path of each use, with a 0 after each.
 */
#include <cstdio>

#include "engine/trace/verify.h"
#include "record/assembler/journal_reader.h"
#include "support/files.h"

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

		crashgen::verify(recording.trace, recording.image_size, argv[3], argv[4],
				 "something that the recorder cannot see wrote them, such as a "
				 "process that the program did not start, or asynchronous I/O");
		recording.traits |= crashgen::verified;
		recording.recorder = argv[1];
		crashgen::save(trace,
			       [&](std::ostream &out) { crashgen::write_trace(out, recording); });
		if (!uses.empty())
			crashgen::save(trace + ".files", [&](std::ostream &out) {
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
