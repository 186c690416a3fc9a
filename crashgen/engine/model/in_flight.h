// SPDX-License-Identifier: MIT
/*
 * The stores that a crash may keep or lose, and the order among them.
 *
 * A unit is the part of one store that lies in one aligned word: it persists whole or not at all.
 * A string store is cut between its elements too, so each byte of a rep movsb is a unit.
 * A unit can persist only if each unit before it has, and an older unit is before a newer one if
 *
 *  - they share a byte, or
 *  - both are cached, lie in one line, and belong to different stores.
 *
 * Nothing else is ordered, so lines are independent. Each unit is kept, lost or open; keep() and
 * lose() follow the order, so that every open unit can still go either way.
 *
 * A target that was designed for disks assumes more: the part of a streaming store that covers a
 * whole aligned sector is one unit. It has a fragment in each of the sector's lines, and these are
 * always decided together. It shares a byte with every other unit there, so the order stays simple.
 * Sectors come in two sizes, and a small one may lie inside a large one.
 */
#pragma once

#include <cstddef>
#include <utility>
#include <vector>

#include "engine/model/image.h"
#include "engine/trace/digest.h"

namespace crashgen {

/* The part of one store that lies in one line. */
struct Fragment {
	uint64_t line;
	uint64_t bytes; /* in flight */
	uint64_t live;  /* those of them that no recovery has durably overwritten since */
	uint64_t kept;
	uint64_t lost;
	const uint8_t *data; /* the value of byte @first of the line, and on */
	uint32_t store;      /* the index of its event */
	uint8_t first;
	uint8_t crash; /* 0 for the run, 1 for the first recovery, ...; each has its own order */
	bool streamed;
	uint8_t seams = 0; /* the bytes of each word, past its first, at which a unit begins */

	/* In place of any seams: the unit is the whole sector. */
	static constexpr uint8_t of_sector = 1, of_large_sector = 3;

	bool is_sector() const { return seams & of_sector; }
	/* These three are of a fragment that is_sector(). */
	uint64_t span() const { return seams == of_sector ? sector_size : large_sector_size; }
	uint64_t sector() const { return line & ~(span() - 1); }
	uint64_t sector_end() const { return sector() + span(); }
	uint64_t open() const { return bytes & ~(kept | lost); }
	uint64_t unit_starts() const
	{
		return is_sector() ? 1 : (seams | 1U) * 0x0101010101010101ULL;
	}

	/* Widens @some bytes to whole units, which may reach past the ends of the store. */
	uint64_t units(uint64_t some) const
	{
		if (!seams)
			return whole_words(some);
		if (is_sector())
			return some ? whole_line : 0;
		return whole_pieces(some, unit_starts());
	}

	uint64_t first_unit(uint64_t some) const { return units(some & -some); }

	unsigned int count_units(uint64_t some) const
	{
		return seams ? __builtin_popcountll(units(some) & unit_starts())
			     : count_words(some);
	}

	void paint(Line &onto, uint64_t which) const;
};

/* Fragment::seams, for the fragments of @store. */
uint8_t seams_of(const Event &store);

class InFlight {
public:
	/* Sorted by line, then oldest first. */
	const std::vector<Fragment> &fragments() const { return fragments_; }
	bool empty() const { return fragments_.empty(); }

	/* The first fragment at or past @line. */
	size_t lower_bound(uint64_t line) const;
	/* The first fragment past the line of fragment @index. */
	size_t end_of_line(size_t index) const;
	/* The same for all the lines that a unit ties to that one. @index is the first of them. */
	size_t end_of_tied_lines(size_t index) const;
	/* The fragment that @copy was made from. */
	size_t find(const Fragment &copy) const;

	/* These take each open unit of a fragment that has a byte in @bytes. */
	void keep(size_t index, uint64_t bytes);
	void lose(size_t index, uint64_t bytes);

	void keep_the_rest();
	void lose_the_rest();
	/* At random. Successive values of @round give states of different shapes. */
	void choose_the_rest(Random &random, uint64_t round);
	void reopen();
	uint64_t open_units() const;

	/* Writes the kept units. So to an image, an open unit is a lost one. */
	void apply(Image &image) const;

	/* Adds a store. Call sort() before anything but another add(). */
	void add(const Trace &trace, uint32_t store, uint8_t crash, uint64_t unit = word_size);
	void sort();
	void remove_kept();
	/* Removes the lines that have no streaming store, and returns their fragments. */
	std::vector<Fragment> take_cached_lines();
	/* Each of @older is older than all that its line has here. */
	void put_back(std::vector<Fragment> older);
	/* Those of the stores before event @end. */
	InFlight before(uint32_t end) const;

	struct Overwrite {
		uint64_t line;
		uint64_t bytes;
	};

	/*
	 * What is in flight when a recovery crashes: its own stores, @newer, over the units of this
	 * crash that are still open. Such a unit stays until @durable has covered all of it.
	 */
	InFlight under(const InFlight &newer, const std::vector<Overwrite> &durable) const;

private:
	void keep_sector(size_t index);
	void lose_sector(size_t index);

	std::vector<Fragment> fragments_;
	size_t sorted_ = 0;
	/* Without them a line's stores are one chain, and the order ends at a decided link. */
	bool streams_ = false;
};

} // namespace crashgen
