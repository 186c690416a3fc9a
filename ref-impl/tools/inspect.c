// SPDX-License-Identifier: MIT
/*
 * inspect.ctfs: says what lies where in an image, and never changes it.
 *
 * It answers for the image as it lies, since that is what a crash left and what offsets refer to.
 * Then it recovers its private copy, and answers again if that makes a difference.
 */
#include <ctype.h>
#include <getopt.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "inspect.h"
#include "libctu/host/mirror.h"
#include "tool.h"

static const char usage[] =
	"usage: inspect.ctfs IMAGE [PATH|OFFSET]\n"
	"\n"
	"Says what lies where in a ctFS image, without writing to it: its layout, where all of\n"
	"the file PATH lies, or what is at byte OFFSET, such as 98560 or 0x18100.\n"
	"\n"
	"Exit code: 0 answered, 2 no such image, path or offset, 3 in use.\n";

struct question {
	const char *image;
	const char *path; /* or NULL */
	bool has_offset;
	uint64_t offset;
};

struct answer {
	char *text; /* if it was not found, why */
	bool found;
	int refusal; /* of ctk_open() */
	const char *why;
};

/* Whatever is no number is a path. Too large a number becomes the largest. */
static void question_parse(struct question *question, const char *word)
{
	bool hex = word[0] == '0' && tolower((unsigned char)word[1]) == 'x';
	const char *digits = hex ? word + 2 : word;

	question->has_offset =
		*digits && !digits[strspn(digits, hex ? "0123456789abcdefABCDEF" : "0123456789")];
	if (question->has_offset)
		question->offset = strtoull(digits, NULL, hex ? 16 : 10);
	else
		question->path = word;
}

static int answer_find(struct answer *answer, const struct question *question,
		       const struct image *image, struct mirror *mirror)
{
	size_t room = atlas_size(image->size), len;
	struct atlas *atlas = mmap(NULL, room, PROT_READ | PROT_WRITE,
				   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	FILE *out = atlas == MAP_FAILED ? NULL : open_memstream(&answer->text, &len);

	if (out) {
		if (mirror)
			mirror_serve_atlas(mirror, atlas);
		answer->refusal =
			atlas_read(atlas, mirror ? mirror->memory : image->memory, image->size);
		answer->why = atlas->bad_ctk_super;
		answer->found = !question->path || inspect_path(out, atlas, question->path);
		if (question->has_offset)
			inspect_offset(out, atlas, question->offset);
		else if (!question->path)
			inspect_layout(out, atlas);
	}
	if (atlas != MAP_FAILED)
		munmap(atlas, room);
	return out && fclose(out) == 0 ? 0 : -ENOMEM;
}

/* The mapping is private, so recovery changes only that. */
static int recover_copy(const struct image *image, struct ctu_error *error)
{
	const struct ctu_mount_options options = {.env = ctu_env_host()};
	struct ctu_census census = {0};
	struct ctu_fs *fs;
	int err = mount_private(image->memory, image->size, &options, &fs, &census, error);

	if (!err)
		ctu_abandon(fs);
	return err ? err : (int)census.recovered;
}

/* An image with bad pages is read through a @mirror, and is not recovered. */
static int tell(const struct question *question, const struct image *image, struct mirror *mirror,
		struct answer *before, struct answer *after)
{
	bool whole = !question->path && !question->has_offset;
	struct ctu_error error;
	int err = answer_find(before, question, image, mirror);
	int recovered;

	if (!err && (before->refusal == -EMEDIUMTYPE || before->refusal == -EOPNOTSUPP))
		err = before->refusal;
	if (err)
		return tool_fail("inspect.ctfs", question->image,
				 mount_refuse(&error, err, before->why), &error);
	if (question->has_offset && question->offset >= image->size) {
		fprintf(stderr,
			"inspect.ctfs: %s: that offset is past its end: it has %" PRIu64
			" (%#" PRIx64 ") bytes\n",
			question->image, image->size, image->size);
		return TOOL_BAD_INPUT;
	}

	recovered = mirror ? 0 : recover_copy(image, &error);
	if (recovered > 0 && !whole && answer_find(after, question, image, NULL))
		after->found = false;
	if (!before->found && !after->found) {
		fprintf(stderr, "inspect.ctfs: %s: %s", question->image, before->text);
		if (recovered < 0)
			fprintf(stderr, "A mount would fail: %s\n", error.message);
		return TOOL_BAD_INPUT;
	}

	fputs(before->text, stdout);
	if (after->text && strcmp(before->text, after->text) != 0)
		printf("\nAfter recovery:\n%s", after->text);
	if (recovered < 0)
		printf("\nA mount would fail: %s\n", error.message);
	return fflush(stdout) ? TOOL_COULD_NOT_RUN : TOOL_OK;
}

static void print_loss(void *context, const char *loss)
{
	(void)context;
	printf("  %s\n", loss);
}

static int tell_with_losses(const struct question *question, struct image *image,
			    struct answer *before, struct answer *after)
{
	struct ctu_census census;
	struct ctu_error error;
	struct mirror mirror;
	int64_t lines;
	int code, err = mirror_open(&mirror, image, &error);

	if (err)
		return tool_fail("inspect.ctfs", question->image, err, &error);
	mirror_fetch_tables(&mirror);
	if (question->has_offset && question->offset < mirror.size)
		mirror_fetch(&mirror, question->offset);
	code = tell(question, image, &mirror, before, after);
	mirror_close(&mirror);

	printf("\nBad pages, which are shown as zeros: %" PRIu64 "\n", image->known.bad->count);
	err = trial_run(image, NULL, NULL, &census, &error);
	lines = losses_report(image, err == -EIO, print_loss, NULL, &error);
	return lines < 0 ? tool_fail("inspect.ctfs", question->image, (int)lines, &error) : code;
}

static int inspect(const struct question *question)
{
	struct answer before = {0}, after = {0};
	struct ctu_error error;
	struct image image;
	int err = image_open(&image, question->image, O_RDONLY | O_EXCL, &error);
	int code;

	if (err)
		return tool_fail("inspect.ctfs", question->image, err, &error);
	handler_guard();
	err = image_require_idle(&image, &error);
	if (!err)
		err = losses_find(&image, &error);
	if (!err && !ctk_has_bad(&image.known))
		err = image_map(&image, MAP_PRIVATE, &error);
	if (err)
		code = tool_fail("inspect.ctfs", question->image, err, &error);
	else if (ctk_has_bad(&image.known))
		code = tell_with_losses(question, &image, &before, &after);
	else
		code = tell(question, &image, NULL, &before, &after);
	free(before.text);
	free(after.text);
	image_close(&image);
	return code;
}

int main(int argc, char **argv)
{
	static const struct option flags[] = {{"help", no_argument, NULL, 'h'}, {0}};
	int flag = getopt_long(argc, argv, "+h", flags, NULL);
	struct question question = {0};

	if (flag != -1 || optind == argc || argc - optind > 2) {
		fputs(usage, flag == 'h' ? stdout : stderr);
		return flag == 'h' ? TOOL_OK : TOOL_BAD_INPUT;
	}
	question.image = argv[optind];
	if (optind + 1 < argc)
		question_parse(&question, argv[optind + 1]);
	return inspect(&question);
}
