// SPDX-License-Identifier: MIT
/*
 * An endless, seeded series of strict writes and truncates, nearly all of which pswap, that can be
 * cut off anywhere and taken up again on either back end.
 *
 *   kmod-history run IMAGE SEED [CALLS]   checks the files, and goes on with the series
 *   kmod-history check IMAGE SEED         only checks them
 *
 * The number of calls that have returned is kept in the last page of IMAGE, which the file system
 * must leave free. The files must be as after that many calls, or one more.
 */
#include <unistd.h>

#include <array>
#include <cinttypes>
#include <cstdio>
#include <cstring>
#include <random>
#include <stdexcept>
#include <string>

#include "ctk/format.h"
#include "ctu.h"

namespace {

constexpr size_t file_count = 3;
using Files = std::array<std::string, file_count>;

void require(bool condition, const std::string &otherwise)
{
	if (!condition)
		throw std::runtime_error(otherwise);
}

struct Call {
	Call(uint64_t seed, uint64_t number)
	{
		/* Sizes on both sides of the edges of L1 to L4. */
		static const uint64_t reaches[] = {20 << 10, 100 << 10, 1 << 20, 5 << 20};
		std::mt19937_64 random(seed << 32 | number);

		file = random() % file_count;
		offset = random() % reaches[random() % std::size(reaches)];
		if (random() % 4)
			data.resize((13 << 10) + random() % (20 << 10));
		memset(data.data(), 1 + number % 255, data.size());
		for (size_t at = 0; at < data.size(); at += 512)
			data[at] = static_cast<char>(random());
	}

	void apply(Files &files) const
	{
		std::string &bytes = files[file];

		bytes.resize(data.empty() ? offset : std::max(bytes.size(), offset + data.size()));
		bytes.replace(offset, data.size(), data);
	}

	size_t file;
	uint64_t offset;
	std::string data; /* none: truncate to the offset */
};

/* On a device, a direct write is in PM when it returns. */
class Tally {
public:
	explicit Tally(const char *path) : fd(open(path, O_RDWR))
	{
		struct stat status = {};

		require(fstat(fd, &status) == 0, std::string("cannot open ") + path);
		if (S_ISBLK(status.st_mode))
			require(fcntl(fd, F_SETFL, O_DIRECT) == 0, "no direct I/O");
		at = lseek(fd, -static_cast<off_t>(sizeof(block)), SEEK_END);
		require(pread(fd, block, sizeof(block), at) == sizeof(block),
			"cannot read the tally");
	}

	uint64_t calls() const { return block[0]; }
	void set(uint64_t calls)
	{
		block[0] = calls;
		require(pwrite(fd, block, sizeof(block), at) == sizeof(block),
			"cannot write the tally");
	}
	/* Whether the cut came between the commit of ctk's log and its retirement. */
	bool ctk_log_committed() const
	{
		alignas(CTK_PAGE) uint64_t log[CTK_PAGE / 8] = {};

		return pread(fd, log, sizeof(log), CTK_LOG_AT) == sizeof(log) && log[0];
	}

private:
	alignas(CTK_PAGE) uint64_t block[CTK_PAGE / 8] = {};
	off_t at;
	int fd;
};

/* Opens the files as descriptors 0 and up, and reads them. */
Files read_files(ctu_fs *fs)
{
	Files files;

	for (size_t i = 0; i < file_count; i++) {
		int fd = ctu_open(fs, std::to_string(i).c_str(), O_RDWR | O_CREAT, 0666);
		struct stat status = {};

		require(ctu_fstat(fs, fd, &status) == 0, "cannot open a file");
		files[i].resize(status.st_size);
		require(ctu_read(fs, fd, files[i].data(), status.st_size) == status.st_size,
			"cannot read a file");
	}
	return files;
}

/* The number of calls that explains @found. */
uint64_t explain(const Files &found, uint64_t seed, uint64_t returned)
{
	Files expected;

	for (uint64_t number = 0; number < returned; number++)
		Call(seed, number).apply(expected);
	if (found == expected)
		return returned;
	Call(seed, returned).apply(expected);
	require(found == expected, "the files are not those after " + std::to_string(returned) +
					   " calls, or one more");
	return returned + 1;
}

void run(const char *path, uint64_t seed, uint64_t calls)
{
	const ctu_identity root = {};
	ctu_mount_options options = {};
	ctu_error error = {};
	ctu_fs *fs = nullptr;
	Tally tally(path);
	const bool replayed = tally.ctk_log_committed();

	options.mode = CTU_STRICT;
	options.identity = &root;
	if (ctu_mount(path, &options, &fs, &error))
		throw std::runtime_error(error.message);
	const uint64_t first = explain(read_files(fs), seed, tally.calls());
	tally.set(first);
	printf("checked %" PRIu64 " calls; ctk's log was %s\n", first,
	       replayed ? "replayed" : "idle");
	fflush(stdout);

	for (uint64_t number = first; number - first < calls; number++) {
		const Call call(seed, number);
		const int fd = static_cast<int>(call.file);
		ssize_t result = call.data.empty() ? ctu_ftruncate(fs, fd, call.offset)
						   : ctu_pwrite(fs, fd, call.data.data(),
								call.data.size(), call.offset);

		require(result == static_cast<ssize_t>(call.data.size()), "a call failed");
		tally.set(number + 1);
	}
	require(ctu_unmount(fs) == 0, "cannot unmount");
}

} // namespace

int main(int argc, char **argv)
{
	try {
		require(argc == 4 || argc == 5, "usage: kmod-history run|check IMAGE SEED [CALLS]");
		const uint64_t calls = argc == 5 ? std::stoull(argv[4]) : UINT64_MAX;

		run(argv[2], std::stoull(argv[3]), strcmp(argv[1], "run") ? 0 : calls);
		return 0;
	} catch (const std::exception &error) {
		fprintf(stderr, "kmod-history: %s\n", error.what());
		return 1;
	}
}
