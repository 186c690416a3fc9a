// SPDX-License-Identifier: MIT
/* The command line of ctfs-micro. It prints one sample as one line of JSON. */
#include <getopt.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "micro.h"

#define MAX_SIZE (1ULL << 40)
#define MAX_CALL_SIZE (1ULL << 30)

static const char usage[] =
	"usage: ctfs-micro --target ctfs-sync|ctfs-strict|floor|posix\n"
	"                  --workload append|swe|rr|rw|sr|sw --dir DIR --size BYTES\n"
	"                  [--call-size BYTES] [--image-size BYTES] [--seed N]\n"
	"                  [--require-dax] [--sync-each] [--small-pages] [--keys]\n"
	"                  [--phase fill|filled]\n"
	"For ctFS on a PM device, or the floor on devdax, --erase-device DEVICE takes the place\n"
	"of --dir. ctFS then runs on the ctk module, unless --embedded is given.\n";

static const struct target_name {
	const char *name;
	const struct target_ops *ops;
	bool strict;
} targets[] = {
	{"ctfs-sync", &ctfs_ops, false},
	{"ctfs-strict", &ctfs_ops, true},
	{"floor", &floor_ops, false},
	{"posix", &posix_ops, false},
};

static bool parse_option(struct config *config, int option, const char *value)
{
	const struct target_name *named;

	switch (option) {
	case 't':
		named = find_row(targets, value);
		config->target = named ? named->ops : NULL;
		config->strict = named && named->strict;
		return named;
	case 'w':
		config->workload = workload_find(value);
		return config->workload;
	case 'd':
		config->dir = value;
		return true;
	case 's':
		return parse_number(value, &config->size);
	case 'c':
		return parse_number(value, &config->call_size);
	case 'i':
		return parse_number(value, &config->image_size);
	case 'r':
		return parse_number(value, &config->seed);
	case 'D':
		config->device = value;
		return true;
	case 'f':
		config->phase = strcmp(value, "fill") == 0 ? PHASE_FILL : PHASE_FILLED;
		return config->phase == PHASE_FILL || strcmp(value, "filled") == 0;
	default:
		return option == 0; /* a flag, which getopt_long() has set */
	}
}

/* What is wrong with the sizes, or NULL. */
static const char *size_problem(const struct config *config)
{
	if (!config->call_size || config->call_size % BLOCK || config->call_size > MAX_CALL_SIZE)
		return "--call-size must be a multiple of 4096, up to 1 GiB";
	if (config->size % config->call_size || config->size > MAX_SIZE)
		return "--size must be a multiple of --call-size, up to 1 TiB";
	return NULL;
}

static bool parse_arguments(struct config *config, int argc, char **argv)
{
	const struct option options[] = {
		{"target", required_argument, NULL, 't'},
		{"workload", required_argument, NULL, 'w'},
		{"dir", required_argument, NULL, 'd'},
		{"size", required_argument, NULL, 's'},
		{"call-size", required_argument, NULL, 'c'},
		{"image-size", required_argument, NULL, 'i'},
		{"seed", required_argument, NULL, 'r'},
		{"require-dax", no_argument, &config->require_dax, true},
		{"sync-each", no_argument, &config->sync_each, true},
		{"small-pages", no_argument, &config->small_pages, true},
		{"erase-device", required_argument, NULL, 'D'},
		{"embedded", no_argument, &config->embedded, true},
		{"keys", no_argument, &config->keys, true},
		{"phase", required_argument, NULL, 'f'},
		{0},
	};
	const char *problem;
	int option, index = 0;

	while ((option = getopt_long(argc, argv, "", options, &index)) != -1) {
		if (parse_option(config, option, optarg))
			continue;
		if (option != '?')
			complain("bad value for --%s: %s", options[index].name, optarg);
		return false;
	}
	if (!config->target || !config->workload || !config->size) {
		complain("--target, --workload and --size are all needed");
		return false;
	}
	if (!config->dir == !config->device || (config->device && config->target == &posix_ops)) {
		complain("give --dir, or for ctFS and the floor either that or --erase-device");
		return false;
	}
	if (config->phase && (config->target != &posix_ops || !config->workload->populated)) {
		complain("--phase is for the posix target, and a workload on a written file");
		return false;
	}
	problem = optind < argc ? "unexpected argument" : size_problem(config);
	if (problem)
		complain("%s", problem);
	if (!config->image_size)
		config->image_size = 2 * config->size + 8 * HUGE_PAGE;
	return !problem;
}

int main(int argc, char **argv)
{
	struct config config = {.call_size = BLOCK};
	struct target target = {0};
	enum status status = STATUS_UNAVAILABLE, closed;
	struct sample sample = {0};
	uint64_t setup_faults;

	if (!parse_arguments(&config, argc, argv)) {
		fputs(usage, stderr);
		return STATUS_USAGE;
	}
	catch_signals();
	setup_faults = page_faults();
	config.target->open(&target, &config);
	setup_faults = page_faults() - setup_faults;
	if (config.require_dax && !target.dax)
		complain("the kernel reports no DAX for files in %s",
			 config.dir ? config.dir : config.device);
	else
		status = workload_run(&config, &target, &sample);
	closed = config.target->close ? config.target->close(&target) : STATUS_OK;
	if (stop_requested)
		quit(STATUS_UNAVAILABLE, "stopped by a signal");
	if (status || closed)
		return (int)(status ? status : closed);

	print_sample(&sample, target.dax);
	printf(", \"plan\": \"%016" PRIx64 "\"", sample.plan);
	printf(", \"prefault_ns\": %" PRIu64, target.prefault_ns);
	printf(", \"prefault_faults\": %" PRIu64 "}\n", setup_faults);
	return fflush(stdout) ? STATUS_UNAVAILABLE : STATUS_OK;
}
