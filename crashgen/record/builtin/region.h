// SPDX-License-Identifier: MIT
/* Memory with nothing mapped near it, so that an access just outside faults. */
#pragma once

#include <cstddef>
#include <cstdint>

namespace crashgen {

class Region {
public:
	/* Reserves addresses only. The moats shrink if the address space is limited. */
	Region(size_t capacity, size_t moat);
	Region(const Region &) = delete;
	Region &operator=(const Region &) = delete;
	~Region();

	/* Aligned to 2 MiB. */
	uint8_t *data() const { return data_; }
	size_t size() const { return size_; }
	/* Whether @address is in the region or its moats. */
	bool is_near(const void *address) const;

	/* To a multiple of the page size, within the capacity. New bytes are zeros, but that those
	 * below @kept are never freed, and come back as they were. */
	void resize(size_t size, size_t kept = 0);
	/* Makes every byte zero again, and frees the memory of a large region. */
	void clear();

private:
	void *mapping_ = nullptr;
	size_t mapped_ = 0;
	uint8_t *data_ = nullptr;
	size_t size_ = 0;
};

} // namespace crashgen
