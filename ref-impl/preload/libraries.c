// SPDX-License-Identifier: MIT
/*
 * Finding libraries on ctFS, when we come by LD_AUDIT. Before it loads us, the dynamic linker has
 * already noted that the directories on ctFS are missing, and has taken $ORIGIN from a copy in
 * memory. So we search its lists first, in its order, and it is told only of a find on ctFS.
 */
#include <link.h>
#include <stdio.h>
#include <string.h>

#include "environment.h"

enum find {
	NOT_FOUND,
	FOUND_ON_HOST,
	FOUND_ON_CTFS,
};

/* The linker loads one library at a time. */
static char found[CTU_PATH_MAX], origin[CTU_PATH_MAX];

static const char *tag_text(const struct link_map *object, int64_t wanted)
{
	const Elf64_Dyn *text = NULL;
	uintptr_t strings = 0;

	for (const Elf64_Dyn *tag = object->l_ld; tag && tag->d_tag; tag++) {
		if (tag->d_tag == DT_STRTAB)
			strings = tag->d_un.d_ptr;
		if (tag->d_tag == wanted)
			text = tag;
	}
	if (strings < object->l_addr)
		strings += object->l_addr;
	return text ? (const char *)(strings + text->d_un.d_val) : NULL;
}

static const char *origin_of(const struct link_map *object)
{
	long len = object->l_prev
			   ? snprintf(origin, sizeof(origin), "%s", object->l_name)
			   : as_program(SYS_readlink, "/proc/self/exe", origin, sizeof(origin) - 1);
	char *slash = len > 0 && len < (long)sizeof(origin) ? memrchr(origin, '/', len) : NULL;

	if (!slash)
		return ".";
	*slash = '\0';
	return origin;
}

static size_t origin_token_len(const char *text)
{
	static const char *const tokens[] = {"$ORIGIN", "${ORIGIN}"};

	for (size_t i = 0; i < sizeof(tokens) / sizeof(*tokens); i++)
		if (strncmp(text, tokens[i], strlen(tokens[i])) == 0)
			return strlen(tokens[i]);
	return 0;
}

static enum find list_search(const char *list, const char *separators, const struct link_map *owner,
			     const char *name)
{
	struct statfs place = {0};

	for (bool more = list && *list; more; list++) {
		size_t len = strcspn(list, separators), token = origin_token_len(list);
		const char *start = token ? origin_of(owner) : len ? "" : ".";

		if (snprintf(found, sizeof(found), "%s%.*s/%s", start, (int)(len - token),
			     list + token, name) < (int)sizeof(found) &&
		    as_program(SYS_statfs, found, &place) == 0)
			return place.f_type == CTU_STATFS_MAGIC ? FOUND_ON_CTFS : FOUND_ON_HOST;
		list += len;
		more = *list;
	}
	return NOT_FOUND;
}

static enum find library_search(const struct link_map *asker, const char *name)
{
	const char *runpath = tag_text(asker, DT_RUNPATH);
	const struct link_map *program = asker;
	enum find find = NOT_FOUND;

	while (program->l_prev)
		program = program->l_prev;
	if (!runpath)
		find = list_search(tag_text(asker, DT_RPATH), ":", asker, name);
	if (!runpath && !find && program != asker)
		find = list_search(tag_text(program, DT_RPATH), ":", program, name);
	if (!find)
		find = list_search(first_library_path, ":;", program, name);
	return find ? find : list_search(runpath, ":", asker, name);
}

/* An object's cookie is its link map, unless la_objopen() changes it. */
__attribute__((visibility("default"))) char *la_objsearch(const char *name, uintptr_t *cookie,
							  unsigned int stage)
{
	if (stage == LA_SER_ORIG && !strchr(name, '/') &&
	    library_search((const struct link_map *)*cookie, name) == FOUND_ON_CTFS)
		return found;
	return (char *)name;
}
