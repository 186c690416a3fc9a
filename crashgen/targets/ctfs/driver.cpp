// SPDX-License-Identifier: MIT
/*
 * crashgen-driver makes the calls of one workload on an ordinary, optimised build of the code under
 * test, with a file as the image. A binary recorder watches it, and the worker takes the trace.
 */
#include <fcntl.h>
#include <sys/stat.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <fstream>

#include "record/driver_markers.h"
#include "record/include/ctfs_marker.h"
#include "record/subject.h"
#include "support/posix.h"

namespace crashgen::driver {
namespace {

/* The library chooses among what the binary recorder shows it. */
class PlainProcessor final : public Processor {
public:
	explicit PlainProcessor(const Library &library) : library_(library) {}

	void choose(const std::string &flush, const std::string &copy) override
	{
		if (flush == "disk")
			throw BadInput("only the built-in recorder can stand in for a disk");
		must(setenv("CTU_FLUSH", flush.c_str(), 1), "setenv");
		must(setenv("CTU_COPY", copy.c_str(), 1), "setenv");
		library_.function<void()>("pm_choose")();
	}

	uint8_t *open_window(uint64_t, std::function<void(uint8_t *)>) override
	{
		throw BadInput("only the built-in recorder can stand in for the module");
	}
	void map(uint8_t *, const uint8_t *, uint64_t) override
	{
		throw std::logic_error("there is no window");
	}

private:
	const Library &library_;
};

/* It serves one run, and leaves the tidying to the end of the process. */
class PlainMachine final : public Machine {
public:
	PlainMachine(const Library &library, const char *pool, uint64_t size)
		: size_(size), processor_(library)
	{
		const int fd = must(open(pool, O_RDWR | O_CLOEXEC), pool);
		struct stat status{};

		must(fstat(fd, &status), pool);
		if (static_cast<uint64_t>(status.st_size) != size)
			throw BadInput("the pool must have the size of the workload's image");

		void *memory = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

		must(memory == MAP_FAILED ? -1 : 0, pool);
		image_ = static_cast<uint8_t *>(memory);
		library.function<void(int, void *, size_t)>("pmemcheck_register")(fd, image_, size);
	}

	uint8_t *image() override { return image_; }
	uint64_t image_size() const override { return size_; }
	void read(void *to, const void *from, size_t len) override { std::memcpy(to, from, len); }

	void *allocate(size_t size) override
	{
		void *memory = mmap(nullptr, size + 1, PROT_READ | PROT_WRITE,
				    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

		return memory == MAP_FAILED ? nullptr : memory;
	}

	Processor &processor() override { return processor_; }

	void begin_call(uint32_t call, const std::string &) override
	{
		ctfs_marker(call_marker(call, false).c_str());
	}
	void end_call(uint32_t call) override { ctfs_marker(call_marker(call, true).c_str()); }

	void parallel(const std::vector<std::function<void()>> &) override
	{
		throw BadInput("only the built-in recorder can schedule threads");
	}
	unsigned int thread() const override { return 0; }
	void yield() override {}
	void wait(const std::function<bool()> &ready) override
	{
		if (!ready())
			throw std::runtime_error("the only thread waits for a lock");
	}

private:
	uint8_t *image_ = nullptr;
	uint64_t size_;
	PlainProcessor processor_;
};

void drive(const char *library_path, const char *pool, const char *mode, const char *workload)
{
	std::ifstream file(workload);
	SubjectOptions options;

	if (!std::getline(file, options.workload, '\0'))
		throw BadInput(std::string("cannot read ") + workload);
	options.mode = mode;
	options.consult_oracle = false;

	const SharedLibrary library(library_path);
	const std::unique_ptr<Subject> subject = make_subject(library, options);
	PlainMachine machine(library, pool, subject->image_size());
	const bool sound = !subject->run(machine);

	ctfs_marker(end_marker(subject->answers(), sound).c_str());
}

} // namespace
} // namespace crashgen::driver

int main(int argc, char **argv)
{
	if (argc != 5) {
		(void)std::fputs("usage: crashgen-driver LIBRARY POOL MODE WORKLOAD\n", stderr);
		return 2;
	}
	try {
		crashgen::driver::drive(argv[1], argv[2], argv[3], argv[4]);
		return 0;
	} catch (const std::exception &error) {
		(void)std::fprintf(stderr, "crashgen-driver: %s\n", error.what());
		return 3;
	}
}
