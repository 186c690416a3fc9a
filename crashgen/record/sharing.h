// SPDX-License-Identifier: MIT
/*
 * Many crash states recover to the same thing, and what follows recovery costs far more than
 * recovery does. So a subject may have its checks run once for all the states that they could not
 * tell apart.
 *
 * Code is a function of what it reads. The machine remembers what the checks started from: its own
 * volatile memory, the library's variables, and each byte that they loaded from the image before
 * they had stored to it. If all of that is the same after a later recovery, the checks would make
 * the same loads and find the same. They are not run, and the search is told of those loads.
 *
 * That leaves the states of a torn write, which differ in bytes that the checks do load. But the
 * library only copies those bytes to its caller, and cannot behave differently for them. The
 * subject may therefore pass over such a copy, and give a recipe that puts the bytes of a later
 * image into the observation.
 */
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

namespace crashgen {

class Sharing {
public:
	static constexpr size_t buffer_size = 32 << 10;

	/* Gives the observation of a recovered image. It may read only copies from there. */
	using Recipe = std::function<std::string(const uint8_t *image)>;

	struct Result {
		std::string observation;
		Recipe recipe; /* if there is none, the result is not shared */
	};

	struct Copy {
		uint64_t to;   /* in the buffer */
		uint64_t from; /* in the image */
		uint64_t length;
		size_t load; /* its place among the accesses of the check */
	};

	struct Delivery {
		const uint8_t *bytes = nullptr;
		/*
		 * How many of them are known to be zeros or copies. The library has not looked at
		 * any of those.
		 */
		uint64_t known = 0;
		std::vector<Copy> copies; /* in order */
	};

	virtual ~Sharing() = default;

	/*
	 * The observation that @check gives, or would give. It must be the last that observe()
	 * does. @key holds all that it depends on beyond the machine, the library and the job.
	 */
	virtual std::string share(const std::string &key, const std::function<Result()> &check) = 0;

	/* The rest is for use inside a check. */

	/* Has @call give the library a buffer to fill. The answer lasts until the next. */
	virtual const Delivery &receive(const std::function<void(void *buffer)> &call) = 0;
	/* Whether the check has stored to any of these bytes of the image. */
	virtual bool has_stored_to(uint64_t offset, uint64_t length) const = 0;
	/*
	 * A promise that the first @length bytes of @copy could have had any value: the check would
	 * have gone the same way, and the recipe takes them from the image.
	 */
	virtual void pass_over(const Copy &copy, uint64_t length) = 0;
};

} // namespace crashgen
