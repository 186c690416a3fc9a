/* SPDX-License-Identifier: MIT */
/*
 * An open file of ctFS on its way through a socket. The kernel can pass only its own descriptors,
 * and a placeholder does not say what it stands for. So a token of libctu's goes in its place,
 * which keeps the file open for as long as the message exists.
 *
 * A token is a descriptor on the image, which a receiver outside `exec` must not get. So it waits
 * in the queue of a listening socket, the parcel, whose name has the token's id. That socket can be
 * neither read nor written.
 */
#pragma once

/* A kernel descriptor, or minus the errno. */
long parcel_wrap(int handle);

/* If @fd is a parcel from this image, makes it the file inside. */
void parcel_unwrap(int fd);
