// SPDX-License-Identifier: MIT
#include <elf.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "calls.h"
#include "program.h"

#define LINKER "ld-linux-x86-64.so.2"
#define MAX_SEGMENTS 128
#define MAX_TAGS 256
#define COPY_STEP (64 << 10)
#define MEMFD_EXECUTABLE 0x10U /* Linux 6.3 */

static long program_read(const struct program *program, void *buf, size_t len, off_t offset)
{
	if (program->on_ctfs)
		return ctu_pread(fs, program->fd, buf, len, offset);
	return kernel(SYS_pread64, program->fd, buf, len, offset);
}

static long program_refuse(const struct program *program, const char *why)
{
	say("%s cannot run on ctFS: %s", program->name, why);
	return -EPERM;
}

static long open_on_ctfs(struct program *program, const struct route *route)
{
	int flags = route_flags(route);
	long err = ctu_fstatat(fs, &route->at, &program->status, flags);

	if (!err && !S_ISREG(program->status.st_mode))
		err = S_ISLNK(program->status.st_mode) ? -ELOOP : -EACCES;
	if (!err)
		err = ctu_faccessat(fs, &route->at, X_OK, flags, NULL);
	return err ? err : route_open(route, O_RDONLY, 0);
}

static long open_on_host(struct program *program, const struct route *route)
{
	long err = kernel(SYS_newfstatat, route->host_dir, route->host_path, &program->status, 0);
	long fd;

	if (!err && !S_ISREG(program->status.st_mode))
		err = -EACCES;
	if (!err)
		err = kernel(NR_faccessat2, route->host_dir, route->host_path, X_OK, AT_EACCESS);
	if (err == -ENOSYS || err == -EPERM)
		err = kernel(SYS_faccessat, route->host_dir, route->host_path, X_OK);
	if (err)
		return err;
	fd = kernel(SYS_openat, route->host_dir, route->host_path, O_RDONLY | O_CLOEXEC);
	return fd == -EACCES
		       ? program_refuse(program,
					"it cannot be read, and so not checked. Make it readable")
		       : fd;
}

static long script_parse(struct program *program)
{
	char *line = program->head + 2, *end = line + strcspn(line, "\n");
	bool cut = end == program->head + PROGRAM_HEAD_SIZE;

	while (end > line && (end[-1] == ' ' || end[-1] == '\t'))
		end--;
	*end = '\0';
	line += strspn(line, " \t");
	end = line + strcspn(line, " \t");
	if (end == line || (cut && end == program->head + PROGRAM_HEAD_SIZE))
		return -ENOEXEC;
	program->interpreter = line;
	if (*end) {
		*end++ = '\0';
		program->argument = end + strspn(end, " \t");
	}
	return 0;
}

static bool names_the_linker(const char *path)
{
	const char *slash = strrchr(path, '/');

	return strcmp(slash ? slash + 1 : path, LINKER) == 0;
}

/* The dynamic linker then ignores LD_PRELOAD. A copy from ctFS has no such bits, as with nosuid. */
static bool changes_identity(const struct program *program)
{
	long uid = kernel(SYS_geteuid, 0), gid = kernel(SYS_getegid, 0);
	mode_t mode = program->on_ctfs ? 0 : program->status.st_mode;

	if (mode & S_ISUID)
		uid = program->status.st_uid;
	if ((mode & (S_ISGID | S_IXGRP)) == (S_ISGID | S_IXGRP))
		gid = program->status.st_gid;
	if (uid != kernel(SYS_getuid, 0) || gid != kernel(SYS_getgid, 0))
		return true;
	return uid && !program->on_ctfs &&
	       kernel(SYS_fgetxattr, program->fd, "security.capability", NULL, 0) > 0;
}

bool paths_reach_ctfs(const char *list, const char *separators)
{
	char path[CTU_PATH_MAX];

	for (bool more = *list; more; list++) {
		size_t len = strcspn(list, separators);

		snprintf(path, sizeof(path), "%.*s", len ? (int)len : 1, len ? list : ".");
		if (path_enters_ctfs(AT_FDCWD, path))
			return true;
		list += len;
		more = *list;
	}
	return false;
}

static off_t offset_of_address(const Elf64_Phdr *segments, int count, uint64_t address)
{
	for (int i = 0; i < count; i++)
		if (segments[i].p_type == PT_LOAD &&
		    address - segments[i].p_vaddr < segments[i].p_filesz)
			return (off_t)(segments[i].p_offset + address - segments[i].p_vaddr);
	return -1;
}

/* The binary's dynamic section. */
struct tags {
	Elf64_Dyn list[MAX_TAGS];
	off_t strings; /* or -1 */
};

static void tags_read(const struct program *program, const Elf64_Phdr *segments, int count,
		      struct tags *tags)
{
	*tags = (struct tags){.strings = -1};
	for (int i = 0; i < count; i++)
		if (segments[i].p_type == PT_DYNAMIC)
			program_read(program, tags->list, sizeof(tags->list) - sizeof(*tags->list),
				     (off_t)segments[i].p_offset);
	for (const Elf64_Dyn *tag = tags->list; tag->d_tag; tag++)
		if (tag->d_tag == DT_STRTAB)
			tags->strings = offset_of_address(segments, count, tag->d_un.d_ptr);
}

static void tag_read(const struct program *program, const struct tags *tags, const Elf64_Dyn *tag,
		     char text[CTU_PATH_MAX])
{
	long len = tags->strings < 0 ? 0
				     : program_read(program, text, CTU_PATH_MAX - 1,
						    tags->strings + (off_t)tag->d_un.d_val);

	text[len > 0 ? len : 0] = '\0';
}

/* By what it calls itself: a file's name says nothing. */
static bool is_the_linker(const struct program *program, const struct tags *tags)
{
	char text[CTU_PATH_MAX] = "";

	for (const Elf64_Dyn *tag = tags->list; tag->d_tag; tag++)
		if (tag->d_tag == DT_SONAME)
			tag_read(program, tags, tag, text);
	return strcmp(text, LINKER) == 0;
}

/*
 * It looks for libraries on ctFS, or has AddressSanitizer, which will not follow a preloaded
 * library. No other is taken early, since that is slower.
 */
static bool needs_us_early(const struct program *program, const struct tags *tags)
{
	char text[CTU_PATH_MAX] = "";

	for (const Elf64_Dyn *tag = tags->list; tag->d_tag; tag++) {
		bool is_library = tag->d_tag == DT_NEEDED;

		if (!is_library && tag->d_tag != DT_RPATH && tag->d_tag != DT_RUNPATH)
			continue;
		tag_read(program, tags, tag, text);
		if (is_library && strstr(text, "asan.so."))
			return true;
		if (program->on_ctfs && strchr(text, '$'))
			return true;
		if ((!is_library || strchr(text, '/')) && paths_reach_ctfs(text, ":"))
			return true;
	}
	return false;
}

static long binary_check(struct program *program)
{
	Elf64_Phdr segments[MAX_SEGMENTS] = {0};
	char linker[CTU_PATH_MAX];
	Elf64_Ehdr header;
	struct tags tags;
	long size;

	memcpy(&header, program->head, sizeof(header));
	if (header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_machine != EM_X86_64)
		return program_refuse(program, "it is not an x86-64 program. Use a 64-bit build");
	size = (long)(header.e_phnum * sizeof(*segments));
	if ((header.e_type != ET_EXEC && header.e_type != ET_DYN) ||
	    header.e_phnum > MAX_SEGMENTS ||
	    program_read(program, segments, size, (off_t)header.e_phoff) != size)
		return -ENOEXEC;
	if (changes_identity(program))
		return program_refuse(
			program, "it is set-user-ID or otherwise privileged, so its calls cannot "
				 "be intercepted. Run `exec` as that user, or run a plain copy");

	tags_read(program, segments, header.e_phnum, &tags);
	for (int i = 0; i < header.e_phnum; i++) {
		if (segments[i].p_type != PT_INTERP)
			continue;
		size = program_read(program, linker, sizeof(linker) - 1,
				    (off_t)segments[i].p_offset);
		linker[size > 0 ? size : 0] = '\0';
		program->needs_us_early = needs_us_early(program, &tags);
		return names_the_linker(linker)
			       ? 0
			       : program_refuse(program, "it does not use glibc. Use a build that "
							 "is linked with glibc");
	}
	program->is_linker = is_the_linker(program, &tags);
	if (program->is_linker)
		return 0;
	return program_refuse(program,
			      "it is statically linked, so its calls cannot be intercepted. Use a "
			      "build that is dynamically linked with glibc. " ADVICE_FOR_GO);
}

long program_open(struct program *program, const struct route *route, const char *name)
{
	long result;

	*program = (struct program){.name = name, .on_ctfs = route->on_ctfs};
	result = (route->on_ctfs ? open_on_ctfs : open_on_host)(program, route);
	if (result < 0)
		return result;
	program->fd = (int)result;

	result = program_read(program, program->head, PROGRAM_HEAD_SIZE, 0);
	if (result >= 0 && memcmp(program->head, "#!", 2) == 0)
		result = script_parse(program);
	else if (result >= 0)
		result = memcmp(program->head, ELFMAG, SELFMAG) == 0 ? binary_check(program)
								     : -ENOEXEC;
	if (result)
		program_close(program);
	return result;
}

long program_check_for_linker(struct program *linker, const char *path)
{
	struct program program = {.name = path};
	long err;

	/* It may find a bare name among the libraries, and then run one from the working directory.
	 */
	if (strchr(path, '/') && path_enters_ctfs(AT_FDCWD, path))
		return program_refuse(&program, "the dynamic linker would open it before it has "
						"loaded ctFS. Run it directly");
	program.fd = (int)kernel(SYS_open, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	program_read(&program, program.head, PROGRAM_HEAD_SIZE, 0);
	err = memcmp(program.head, ELFMAG, SELFMAG) == 0 ? binary_check(&program) : 0;
	program_close(&program);
	linker->needs_us_early = program.needs_us_early;
	return err == -EPERM ? err : 0;
}

void program_close(struct program *program)
{
	if (program->on_ctfs)
		ctu_close(fs, program->fd);
	else
		kernel(SYS_close, program->fd);
}

static long copy_make(const struct program *program)
{
	long fd = kernel(SYS_memfd_create, "ctfs", MFD_CLOEXEC | MEMFD_EXECUTABLE);
	char buf[COPY_STEP];
	long len = 1;

	if (fd == -EINVAL)
		fd = kernel(SYS_memfd_create, "ctfs", MFD_CLOEXEC);
	for (off_t at = 0; fd >= 0 && len > 0; at += len) {
		len = program_read(program, buf, sizeof(buf), at);
		if (len > 0)
			len = kernel(SYS_write, fd, buf, len);
	}
	if (len >= 0)
		return fd;
	kernel(SYS_close, fd);
	return len;
}

/* RLIMIT_FSIZE applies to the copy, so it is lifted meanwhile, as far as it may be. */
long program_copy(const struct program *program)
{
	struct rlimit limit = {RLIM_INFINITY, RLIM_INFINITY}, lifted;
	const rlim_t size = program->status.st_size;
	long fd;

	kernel(SYS_prlimit64, 0, RLIMIT_FSIZE, NULL, &limit);
	if (limit.rlim_cur >= size)
		return copy_make(program);
	lifted = (struct rlimit){size, limit.rlim_max > size ? limit.rlim_max : size};
	if (kernel(SYS_prlimit64, 0, RLIMIT_FSIZE, &lifted, NULL))
		return program_refuse(program, "it runs from a copy, which is larger than the hard "
					       "limit on a file's size. Set only the soft limit "
					       "(`ulimit -S -f`), or run it from the host's files");
	fd = copy_make(program);
	kernel(SYS_prlimit64, 0, RLIMIT_FSIZE, &limit, NULL);
	return fd;
}
