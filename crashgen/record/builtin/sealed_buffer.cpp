// SPDX-License-Identifier: MIT
#include "record/builtin/sealed_buffer.h"

#include <cstring>

#include "engine/search/checker.h"

namespace crashgen {
namespace {

SealedBuffer *receiving;

Descriptor memory_of_a_buffer()
{
	Descriptor file(must(memfd_create("buffer", MFD_CLOEXEC), "cannot make a buffer"));

	must(ftruncate(file.get(), Sharing::buffer_size), "cannot make a buffer");
	return file;
}

} // namespace

SealedBuffer::SealedBuffer(crashgen_tap &tap, const uint64_t *log)
	: tap_(tap), log_(log), file_(memory_of_a_buffer()),
	  sealed_(Sharing::buffer_size, PROT_NONE, MAP_SHARED, file_.get()),
	  bytes_(Sharing::buffer_size, PROT_READ | PROT_WRITE, MAP_SHARED, file_.get())
{
	delivery_.bytes = bytes_.data();
}

void SealedBuffer::mend()
{
	if (broken_)
		must(mprotect(sealed_.data(), Sharing::buffer_size, PROT_NONE),
		     "cannot seal a buffer");
	broken_ = 0;
}

const Sharing::Delivery &SealedBuffer::receive(const std::function<void(void *)> &call)
{
	delivery_.known = 0;
	delivery_.copies.clear();
	in_order_ = true;
	receiving = this;
	tap_.move = move;
	tap_.fill = fill;
	call(sealed_.data());
	tap_.move = std::memmove;
	tap_.fill = std::memset;
	if (broken_ || !in_order_)
		delivery_.known = 0;
	return delivery_;
}

bool SealedBuffer::gives_way_at(const void *address)
{
	if (broken_ || !holds(address, 1))
		return false;
	broken_ = 1;
	return !mprotect(sealed_.data(), Sharing::buffer_size, PROT_READ | PROT_WRITE);
}

bool SealedBuffer::holds(const void *at, size_t length) const
{
	const uintptr_t offset =
		reinterpret_cast<uintptr_t>(at) - reinterpret_cast<uintptr_t>(sealed_.data());

	return offset < Sharing::buffer_size && length <= Sharing::buffer_size - offset;
}

void *SealedBuffer::move(void *to, const void *from, size_t length)
{
	SealedBuffer &self = *receiving;

	if (self.broken_ || !length || !self.holds(to, length))
		return std::memmove(to, from, length);

	const uint64_t at = static_cast<uint8_t *>(to) - self.sealed_.data();

	self.note_copy(at, from, length);
	std::memmove(self.bytes_.data() + at, from, length);
	return to;
}

void *SealedBuffer::fill(void *to, int byte, size_t length)
{
	SealedBuffer &self = *receiving;

	if (self.broken_ || !length || !self.holds(to, length))
		return std::memset(to, byte, length);

	const uint64_t at = static_cast<uint8_t *>(to) - self.sealed_.data();

	self.in_order_ &= at == self.delivery_.known && !byte;
	self.delivery_.known += length;
	std::memset(self.bytes_.data() + at, byte, length);
	return to;
}

/*
 * The hook has just logged the load, if it was longer than a word. It has also marked the first
 * word as seen, which would hide a later load of that word that is no copy.
 */
void SealedBuffer::note_copy(uint64_t to, const void *from, size_t length)
{
	const uint64_t offset = reinterpret_cast<uintptr_t>(from) - tap_.image;

	in_order_ &= to == delivery_.known && offset < tap_.size;
	delivery_.known += length;
	if (!in_order_)
		return;

	const bool logged = length > 8 && tap_.cursor > log_ &&
			    tap_.cursor[-1] == Access::load(offset, length).packed;

	tap_.marks[offset / 8] = 0;
	delivery_.copies.push_back(
		{to, offset, length,
		 logged ? static_cast<size_t>(tap_.cursor - log_) - 1 : SIZE_MAX});
}

} // namespace crashgen
