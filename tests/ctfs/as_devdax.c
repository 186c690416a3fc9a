// SPDX-License-Identifier: MIT
#include "as_devdax.h"
#include "libctu/host/media.h"

int trial_as_devdax(const char *path)
{
	struct ctu_census census;
	struct image image;
	int err = image_open(&image, path, O_RDONLY, NULL);

	if (err)
		return err;
	handler_guard();
	err = known_ask_kernel(&image, NULL);
	image.dax_alignment = 1ULL << 30;
	if (!err)
		err = trial_run(&image, NULL, NULL, &census, NULL);
	image_close(&image);
	return err;
}
