// SPDX-License-Identifier: MIT
/*
 * settings STEP...   Each step is a letter and a word:
 *
 *   wTEXT  writes it to the open file        oPATH  opens that, truncated     OPATH  with O_SYNC
 *   s      syncs the open file               rPATH  renames the file to that  dPATH  syncs a folder
 *   mTEXT  makes a marker                    tTEXT  the same in a thread      fTEXT  in a child
 *   k      kills itself
 */
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "ctfs_marker.h"

static void *mark(void *text)
{
	ctfs_marker(text);
	return NULL;
}

/* Returns whether it failed. */
static int step(char letter, char *word)
{
	static const char *name = "";
	static int file = -1;
	pthread_t thread;

	switch (letter) {
	case 'o':
	case 'O':
		name = word;
		file = open(word, O_WRONLY | O_CREAT | O_TRUNC | (letter == 'O' ? O_SYNC : 0),
			    0644);
		return file < 0;
	case 'w':
		return write(file, word, strlen(word)) < 0;
	case 's':
		return fsync(file);
	case 'r':
		return rename(name, word);
	case 'd':
		return fsync(open(word, O_RDONLY));
	case 'm':
		return mark(word) != NULL;
	case 't':
		return pthread_create(&thread, NULL, mark, word) || pthread_join(thread, NULL);
	case 'f':
		if (!fork())
			_exit(mark(word) != NULL);
		return wait(NULL) < 0;
	default:
		return raise(SIGKILL);
	}
}

int main(int argc, char **argv)
{
	for (int i = 1; i < argc; i++) {
		if (step(argv[i][0], argv[i] + 1)) {
			perror(argv[i]);
			return 1;
		}
	}
	return 0;
}
