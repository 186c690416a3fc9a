// SPDX-License-Identifier: MIT
#include "engine/trace/open.h"

#include <array>
#include <fstream>
#include <system_error>

#include "support/errors.h"

namespace crashgen {
namespace {

/* Reads whole blocks of a stream, so that the start of the first can be seen without taking it. */
class Lookahead final : public std::streambuf {
public:
	explicit Lookahead(std::istream &source) : source_(source) {}

	bool starts_with(std::string_view text)
	{
		sgetc();
		return std::string_view(gptr(), egptr() - gptr()).substr(0, text.size()) == text;
	}

protected:
	int_type underflow() override
	{
		source_.read(block_.data(), static_cast<std::streamsize>(block_.size()));
		if (source_.bad())
			throw BadInput("cannot read it: " + std::generic_category().message(errno));
		setg(block_.data(), block_.data(), block_.data() + source_.gcount());
		return source_.gcount() ? traits_type::to_int_type(block_[0]) : traits_type::eof();
	}

private:
	std::istream &source_;
	std::array<char, 65536> block_{};
};

} // namespace

Recording read_recording(std::istream &in, const LogOptions &options)
{
	Lookahead buffer(in);
	std::istream stream(&buffer);

	if (buffer.starts_with("\x1f\x8b"))
		throw BadInput("it is compressed; unpack it with gunzip");
	if (buffer.starts_with("\xff\xfe") || buffer.starts_with("\xfe\xff"))
		throw BadInput("it is UTF-16 text; convert it with iconv -f UTF-16 -t UTF-8");
	if (!buffer.starts_with("PMTRACE"))
		return read_pmemcheck_log(stream, options);

	Recording recording = read_trace(stream);
	if (options.image_size && recording.image_size != options.image_size)
		throw BadInput("the trace is of an image of " +
			       std::to_string(recording.image_size) + " bytes, but this one has " +
			       std::to_string(options.image_size));
	return recording;
}

Recording open_recording(const std::string &path, const LogOptions &options,
			 const std::string &name)
{
	std::ifstream in(path, std::ios::binary);

	try {
		if (!in)
			throw BadInput(std::generic_category().message(errno));
		return read_recording(in, options);
	} catch (const BadInput &error) {
		throw BadInput((name.empty() ? path : name) + ": " + error.what());
	}
}

} // namespace crashgen
