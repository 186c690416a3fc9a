// SPDX-License-Identifier: MIT
#include <elf.h>
#include <stdio.h>
#include <string.h>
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
	int flags = route->at_flags | (route->follow == FOLLOW ? 0 : AT_SYMLINK_NOFOLLOW);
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
	return fd == -EACCES ? program_refuse(program, "it cannot be read, and so not checked")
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

static bool is_linker(const char *path)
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
	struct route route;

	for (bool more = *list; more; list++) {
		size_t len = strcspn(list, separators);

		snprintf(path, sizeof(path), "%.*s", len ? (int)len : 1, len ? list : ".");
		if (!route_start(&route, AT_FDCWD, path, FOLLOW) && route.on_ctfs)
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

/*
 * It looks for libraries on ctFS, or has AddressSanitizer, which will not follow a preloaded
 * library. No other is taken early, since the linker then has little room for libraries'
 * thread-local data.
 */
static bool needs_us_early(const struct program *program, const Elf64_Phdr *segments, int count)
{
	Elf64_Dyn tags[MAX_TAGS] = {0};
	char text[CTU_PATH_MAX] = "";
	off_t strings = -1;

	for (int i = 0; i < count; i++)
		if (segments[i].p_type == PT_DYNAMIC)
			program_read(program, tags, sizeof(tags) - sizeof(*tags),
				     (off_t)segments[i].p_offset);
	for (const Elf64_Dyn *tag = tags; tag->d_tag; tag++)
		if (tag->d_tag == DT_STRTAB)
			strings = offset_of_address(segments, count, tag->d_un.d_ptr);

	for (const Elf64_Dyn *tag = tags; tag->d_tag && strings >= 0; tag++) {
		bool is_library = tag->d_tag == DT_NEEDED;
		long len;

		if (!is_library && tag->d_tag != DT_RPATH && tag->d_tag != DT_RUNPATH)
			continue;
		len = program_read(program, text, sizeof(text) - 1,
				   strings + (off_t)tag->d_un.d_val);
		text[len > 0 ? len : 0] = '\0';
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
	long size;

	memcpy(&header, program->head, sizeof(header));
	if (header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_machine != EM_X86_64)
		return program_refuse(program, "it is not an x86-64 program");
	size = (long)(header.e_phnum * sizeof(*segments));
	if ((header.e_type != ET_EXEC && header.e_type != ET_DYN) ||
	    header.e_phnum > MAX_SEGMENTS ||
	    program_read(program, segments, size, (off_t)header.e_phoff) != size)
		return -ENOEXEC;
	if (changes_identity(program))
		return program_refuse(program, "it is set-user-ID or otherwise privileged, so its "
					       "calls cannot be intercepted");

	for (int i = 0; i < header.e_phnum; i++) {
		if (segments[i].p_type != PT_INTERP)
			continue;
		size = program_read(program, linker, sizeof(linker) - 1,
				    (off_t)segments[i].p_offset);
		linker[size > 0 ? size : 0] = '\0';
		program->needs_us_early = needs_us_early(program, segments, header.e_phnum);
		return is_linker(linker) ? 0 : program_refuse(program, "it does not use glibc");
	}
	if (is_linker(program->name))
		return 0;
	return program_refuse(program,
			      "it is statically linked, so its calls cannot be intercepted");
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

void program_close(struct program *program)
{
	if (program->on_ctfs)
		ctu_close(fs, program->fd);
	else
		kernel(SYS_close, program->fd);
}

long program_copy(const struct program *program)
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
