// SPDX-License-Identifier: MIT
/* fsck.ctfs: checks an image, and never changes it. */
#include <getopt.h>
#include <inttypes.h>

#include "tool.h"

#define MAX_SHOWN 100

static const char usage[] =
	"usage: fsck.ctfs IMAGE\n"
	"\n"
	"Checks a ctFS image without writing to it. One that was not unmounted is\n"
	"checked as recovery would leave it. It reads every page in use, and names\n"
	"the files that a bad one costs.\n"
	"\n"
	"Exit code: 0 clean, 1 damaged, 2 not an image that this version reads, 3 in use.\n";

struct output {
	const char *image;
	uint64_t shown;
};

static void print_problem(void *context, const char *problem)
{
	struct output *output = context;

	if (output->shown++ < MAX_SHOWN)
		printf("%s: %s\n", output->image, problem);
}

int main(int argc, char **argv)
{
	static const struct option flags[] = {{"help", no_argument, NULL, 'h'}, {0}};
	int flag = getopt_long(argc, argv, "h", flags, NULL);
	struct output output = {0};
	struct ctu_census census;
	struct ctu_error error;
	int err;

	if (flag != -1 || optind != argc - 1) {
		fputs(usage, flag == 'h' ? stdout : stderr);
		return flag == 'h' ? TOOL_OK : TOOL_BAD_INPUT;
	}

	output.image = argv[optind];
	err = ctu_fsck(output.image, print_problem, &output, &census, &error);
	if (err == -EUCLEAN) {
		printf("%s: damaged, with %" PRIu64 " problem%s%s\n", output.image, census.problems,
		       census.problems == 1 ? "" : "s",
		       census.problems > MAX_SHOWN ? ", of which the first are shown" : "");
		return TOOL_FOUND_FAILURE;
	}
	if (err)
		return tool_fail("fsck.ctfs", output.image, err, &error);

	printf("%s: clean%s. Files: %" PRIu64 ", directories: %" PRIu64 ", symbolic links: %" PRIu64
	       ", free pages: %" PRIu64 " of %" PRIu64 "\n",
	       output.image, census.recovered ? " after recovery (it was not unmounted)" : "",
	       census.files, census.directories, census.symlinks, census.free_pages, census.pages);
	if (census.bad_pages)
		printf("%s: bad pages, all of them free and kept out of use: %" PRIu64 "\n",
		       output.image, census.bad_pages);
	return TOOL_OK;
}
