// SPDX-License-Identifier: MIT
/* ctfs-recovery: the time to mount an image whose last user died, and to mount it once clean. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "ctu.h"
#include "driver.h"

#define FILE_WORDS 128
#define FILES_PER_DIRECTORY 100

static struct ctu_mount_options mounting;

static bool refused(int err, const char *what, const struct ctu_error *error)
{
	if (err)
		complain("%s: %s", what, error->message[0] ? error->message : strerror(-err));
	return err;
}

/* Writes one file, or compares it. */
static int visit(struct ctu_fs *fs, uint64_t number, bool writes)
{
	uint64_t words[FILE_WORDS], found[FILE_WORDS + 1];
	char path[PATH_MAX];
	ssize_t done;
	int fd;

	for (size_t i = 0; i < FILE_WORDS; i++)
		words[i] = pattern_mix(number * FILE_WORDS + i);
	if (writes && number % FILES_PER_DIRECTORY == 0)
		ctu_mkdir(fs, make_path(path, "/%" PRIu64, number / FILES_PER_DIRECTORY), 0700);
	make_path(path, "/%" PRIu64 "/%" PRIu64, number / FILES_PER_DIRECTORY, number);
	fd = ctu_open(fs, path, writes ? O_WRONLY | O_CREAT | O_EXCL : O_RDONLY, 0600);
	if (fd < 0)
		return fd;
	done = writes ? ctu_write(fs, fd, words, sizeof(words))
		      : ctu_read(fs, fd, found, sizeof(found));
	ctu_close(fs, fd);
	if (done < 0)
		return (int)done;
	return done == sizeof(words) && (writes || !memcmp(found, words, sizeof(words))) ? 0 : -EIO;
}

static bool visit_all(struct ctu_fs *fs, uint64_t files, bool writes)
{
	for (uint64_t number = 0; number < files && !stop_requested; number++) {
		int err = visit(fs, number, writes);

		if (err) {
			complain("%s file %" PRIu64 ": %s", writes ? "writing" : "wrong data in",
				 number, strerror(-err));
			return false;
		}
	}
	return !stop_requested;
}

static bool populate_and_die(const char *image, uint64_t files)
{
	struct ctu_error error = {""};
	struct ctu_fs *fs;
	pid_t child = fork();
	int status;

	if (!child)
		_exit(refused(ctu_mount(image, &mounting, &fs, &error), "mount", &error) ||
		      !visit_all(fs, files, true));
	return child > 0 && waitpid(child, &status, 0) == child && !status;
}

/* @dirty is what fsck must find, or the sample would time something else. */
static bool time_mount(const char *image, uint64_t files, bool dirty, struct sample *out, bool *dax)
{
	struct ctu_error error = {""};
	struct ctu_census census;
	struct ctu_fs *fs;
	bool right;
	int err;

	if (refused(ctu_fsck(image, NULL, NULL, &census, &error), "fsck", &error))
		return false;
	if (census.recovered != dirty || census.files != files) {
		complain("fsck found %" PRIu64 " files in an image that is %s", census.files,
			 census.recovered ? "dirty" : "clean");
		return false;
	}
	clock_start(out);
	err = ctu_mount(image, &mounting, &fs, &error);
	clock_stop(out);
	if (refused(err, "mount", &error))
		return false;
	*dax = ctu_is_dax(fs);
	right = visit_all(fs, files, false);
	return !refused(ctu_unmount(fs), "unmount", &error) && right;
}

int main(int argc, char **argv)
{
	struct ctu_mkfs_options format = {.flags = CTU_MKFS_FORCE};
	struct sample dirty = {.calls = 1}, clean = {.calls = 1};
	struct ctu_error error = {""};
	char image[PATH_MAX];
	bool on_device, formatted, right, dax = false;
	bool embedded = argc == 5 && strcmp(argv[4], "--embedded") == 0;
	uint64_t files;

	if (argc != 4 + embedded || !parse_number(argv[1], &files) ||
	    !parse_number(argv[2], &format.size))
		quit(STATUS_USAGE, "usage: ctfs-recovery FILES IMAGE-BYTES DIR|DEVICE (which is "
				   "erased) [--embedded]");
	catch_signals();
	on_device = is_device(argv[3]);
	mounting.flags = on_device && !embedded ? CTU_MOUNT_MODULE : CTU_MOUNT_EMBEDDED;
	if (on_device)
		make_path(image, "%s", argv[3]);
	else
		close(scratch_file(image, argv[3], 0));

	formatted = !refused(ctu_mkfs(image, &format, &error), "mkfs", &error);
	right = formatted && populate_and_die(image, files) &&
		time_mount(image, files, true, &dirty, &dax) &&
		time_mount(image, files, false, &clean, &dax);
	if (!on_device)
		unlink(image);
	if (!right)
		return formatted && !stop_requested ? STATUS_FAILED : STATUS_UNAVAILABLE;
	print_sample(&dirty, dax);
	return print_measures("recovery_ns", dirty.ns, "mount_ns", clean.ns, NULL);
}
