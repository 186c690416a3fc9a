/* SPDX-License-Identifier: MIT */
/*
 * Descriptors over fork and exec. The old process marks those that are to live on, under a client
 * that is on offer, and passes the new one a token for that client. Until the token is taken up,
 * its descriptor keeps the client alive, so no file is closed on the way.
 */
#pragma once

#include "client.h"

/* Gives @client the listed descriptors of this mount, or all of them if @fds is NULL. */
int client_bequeath(struct ctu_fs *fs, uint32_t client, const int *fds, size_t count);

/* Offers this mount's own client to the program after exec, with the listed descriptors only. */
int client_offer_own(struct ctu_fs *fs, const int *fds, size_t count);

/* Makes an offered client this mount's, and opens its descriptors. -ESTALE if not on offer. */
int client_take_over(struct ctu_fs *fs, uint32_t client, uint16_t generation);
