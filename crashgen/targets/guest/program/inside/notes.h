/* SPDX-License-Identifier: MIT */
/*
 * What crashgen-program, which runs a user's program in a guest, tells the worker. Each note is one
 * packet, whose first byte is its kind. Numbers are little-endian.
 */
#pragma once

#include <stdint.h>

#define NOTE_DESCRIPTOR 63
#define NOTE_MAX_BYTES 65536
#define NOTE_MAX_THREADS 1024

enum note_kind {
	/*
	 * A count of threads (u32) and their ids (u32 each), and then a text. The first thread has
	 * come to this place, and the others are alive. It waits for one of the two answers below.
	 */
	NOTE_MARKER = 'M',
	NOTE_SYNC = 'S',
	NOTE_CHANGE = 'H', /* a call that has changed the directory, or may have */

	NOTE_COPY = 'C',   /* the next bytes of a copy of the directory */
	NOTE_COPIED = 'D', /* that copy is whole */
	NOTE_WANTS = 'U',  /* the next whole records of a copy. The answer is one byte, and those */
	NOTE_WROTE = 'W',  /* the path of a file outside the directory, opened for writing */
	NOTE_MISSING = 'N',   /* a path outside it, at which nothing was found */
	NOTE_PRELOADED = 'P', /* the program will have a preloaded library */
	NOTE_ENDED = 'E',     /* the program's status (u32), as waitpid() gives it */
};

#define ANSWER_COPY "copy"
#define ANSWER_GO_ON "go on"

/* A copy is a row of records. A folder comes before what it holds. */
enum copy_kind {
	COPY_FOLDER = 1, /* its mode; its path */
	COPY_LINK,       /* the length of its path; that path, and then where it leads */
	COPY_FILE,       /* its mode; its path. Its blocks follow, and then its end */
	COPY_BLOCK,      /* an offset; the bytes there. Blocks of zeros are left out */
	COPY_END,        /* the size */
};

#define COPY_BLOCK_BYTES 4096
#define COPY_MAX_BYTES (2 * 4096)

struct copy_record {
	uint32_t kind;
	uint32_t length; /* of the bytes that follow */
	uint64_t number;
};
