// SPDX-License-Identifier: MIT
/*
 * Recovery and fsck on a private copy of an image. They read all of its metadata and none of its
 * files' bytes, so a SIGBUS in them means that metadata is hit. That leaves them at any point, and
 * so all that they allocate is kept on a list.
 */
#include <sys/mman.h>

#include "ctk/format.h"
#include "libctu/partitions/inode.h"
#include "media.h"

struct block {
	_Alignas(PM_LINE) struct block *earlier;
};

struct trial {
	const struct image *copy;
	struct block *blocks;
	ctu_problem_fn *report;
	void *context;
	struct ctu_census *census;
	struct ctu_error *error;
	bool any_problem;
	int err;
};

static void *trial_alloc(void *context, size_t size)
{
	struct trial *trial = context;
	struct block *block = ctu_env_host()->alloc(NULL, sizeof(*block) + size);

	if (!block)
		return NULL;
	block->earlier = trial->blocks;
	trial->blocks = block;
	return block + 1;
}

static void trial_free(void *context, void *memory)
{
	struct block **link = &((struct trial *)context)->blocks;
	struct block *block = (struct block *)memory - 1;

	while (*link != block)
		link = &(*link)->earlier;
	*link = block->earlier;
	ctu_env_host()->free(NULL, block);
}

/* The copy has one user. A real mutex that was left locked would stay on this thread's robust list.
 */
static int trial_lock(void *context, struct ctu_lock *lock)
{
	(void)context;
	(void)lock;
	return 0;
}

static void trial_unlock(void *context, struct ctu_lock *lock)
{
	(void)context;
	(void)lock;
}

static void trial_add_problem(void *context, const char *problem)
{
	struct trial *trial = context;

	if (!trial->any_problem)
		mount_refuse(trial->error, -EUCLEAN, problem);
	trial->any_problem = true;
	if (trial->report)
		trial->report(trial->context, problem);
}

static uint64_t count_bad(const struct ctu_fs *fs, uint64_t addr, uint64_t end)
{
	uint64_t count = 0;

	for (; (addr = bad_find(fs, addr, end)) < end; addr += CTK_PAGE)
		count++;
	return count;
}

/* The line that is bad need not be one that fsck reads. So all that no file owns is metadata. */
static bool metadata_is_hit(const struct ctu_fs *fs)
{
	uint64_t in_files = 0;

	for (uint64_t ino = CTU_ROOT_INO; ino; ino = inode_next(fs, ino + 1)) {
		const struct node node = node_of(fs, ino);

		if (!node_is_dir(&node))
			in_files += count_bad(fs, node_address(&node),
					      partition_end(node.inode->partition));
	}
	return count_bad(fs, 0, fs->ctk.virtual_size) != in_files || ctk_is_bad(&fs->ctk, 0) ||
	       ctk_is_bad(&fs->ctk, CTK_LOG_AT) || ctk_is_bad(&fs->ctk, CTK_ROOT_AT);
}

/* As mount_private(), but that recovery must be handed no page that is known to be bad. */
static int trial_mount(struct trial *trial, struct ctu_fs *fs, struct ctu_census *mounted)
{
	void *shared = fs_alloc(fs, fs->shared_size);
	int err = shared ? mount_attach(fs, shared, true) : -ENOMEM;

	if (!err) {
		known_retire(trial->copy, fs);
		err = mount_start(fs, true, mounted);
	}
	/* A write that recovery cannot redo, for one. */
	if (err == -EUCLEAN && ctk_has_bad(&fs->ctk))
		err = -EIO;
	return err ? mount_refuse(trial->error, err, fs->why) : 0;
}

static void trial_work(void *argument)
{
	struct trial *trial = argument;
	struct ctu_env env = *ctu_env_host();
	const struct ctu_mount_options options = {.env = &env};
	struct ctu_census mounted = {0};
	struct ctu_fs *fs;
	int err;

	env.context = trial;
	env.alloc = trial_alloc;
	env.free = trial_free;
	env.lock = env.trylock = trial_lock;
	env.unlock = trial_unlock;
	err = mount_prepare(trial->copy->memory, trial->copy->size, &options, &fs, trial->error);
	if (!err)
		err = trial_mount(trial, fs, &mounted);
	if (!err) {
		err = ctu_check(fs, trial_add_problem, trial, trial->census);
		if (err == -ENOMEM)
			mount_refuse(trial->error, err, "");
		if (!err && ctk_has_bad(&fs->ctk) && metadata_is_hit(fs))
			err = -EIO;
	} else if (err == -EUCLEAN) {
		trial->census->problems = 1;
		if (trial->report)
			trial->report(trial->context, trial->error->message);
	}
	trial->census->recovered = mounted.recovered;
	trial->err = err;
}

int trial_run(struct image *image, ctu_problem_fn *report, void *context, struct ctu_census *census,
	      struct ctu_error *error)
{
	struct image copy = *image;
	struct ctu_error own_error;
	struct trial trial = {.copy = &copy,
			      .report = report,
			      .context = context,
			      .census = census,
			      .error = error ? error : &own_error};
	int err = image_map(&copy, MAP_PRIVATE, error);

	if (err)
		return err;
	image_spare_neighbours(&copy, copy.memory);
	err = pm_try(trial_work, &trial) ? trial.err : -EIO;
	while (trial.blocks)
		trial_free(&trial, trial.blocks + 1);
	image_unmap(&copy);
	return err == -EIO ? mount_fail(error, err, "a page of the image's metadata cannot be read")
			   : err;
}
