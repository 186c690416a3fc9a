// SPDX-License-Identifier: MIT
/*
 * The atlas that a recorded library brings. It has one if it exports these five, which
 * ref-impl/libctu/atlas/atlas.h describes:
 *
 *   size_t atlas_size(uint64_t image_size);
 *   int atlas_read(void *atlas, const void *image, uint64_t size);
 *   int atlas_name(const void *atlas, uint64_t offset, uint64_t length, char *text, size_t room,
 *                  int *radix);
 *   const char *atlas_step(unsigned int index, const char **function);
 *   int atlas_next_step(const void *atlas, char *text, size_t room);
 *
 * They are part of the code under test, and read broken images. So they run in a child process, on
 * a copy of the image and against a time limit. If the child dies, the names are missing, and
 * nothing else has changed.
 *
 * What a store is for may not show when it is made: a page is zeroed while it is free, and a link
 * count is cleared once the name has gone. So its bytes are named as the image stands right after
 * it, then at each later fence of its call, and last at the start of that call. The first of the
 * most certain names wins.
 */
#pragma once

#include <functional>
#include <map>

#include "engine/search/atlas.h"
#include "record/subject.h"

namespace crashgen {

class LibraryAtlas final : public Atlas {
public:
	/* Null if @library has none. */
	static std::unique_ptr<LibraryAtlas> of(const Library &library);

	std::vector<BytesName> names(const Image &first, const Trace &trace,
				     const std::vector<Loss> &parts) override;
	std::optional<Chore> chore(const Image &crashed, const Trace &recovery) override;
	std::string step(const std::string &function) override;

	struct Functions {
		size_t (*size)(uint64_t);
		int (*read)(void *, const void *, uint64_t);
		int (*name)(const void *, uint64_t, uint64_t, char *, size_t, int *);
		const char *(*step)(unsigned int, const char **);
		int (*next_step)(const void *, char *, size_t);
	};

	explicit LibraryAtlas(const Functions &functions) : functions_(functions) {}

private:
	using Lines = std::vector<std::string>;

	/* What @work gives in a child, or nothing. */
	Lines ask(uint64_t image_size, const std::function<Lines()> &work);

	Functions functions_;
	std::optional<std::map<std::string, std::string>> steps_; /* by function */
	bool loops_ = false; /* it has run out of time once, and is not asked again */
};

} // namespace crashgen
