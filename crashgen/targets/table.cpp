// SPDX-License-Identifier: MIT
/* The table of targets. */
#include "targets.h"

#include <map>

namespace crashgen::fs {
namespace {

struct Request {
	const Library &library;
	const SubjectOptions &options;
	Guarantee guarantee;
	Workload workload;

	std::unique_ptr<Subject> on(std::unique_ptr<Target> target)
	{
		return make_file_subject(std::move(target), std::move(workload), guarantee,
					 options.consult_oracle);
	}
};

std::unique_ptr<Subject> on_ctfs(Request &request)
{
	return request.on(make_ctfs(request.library, request.guarantee,
				    Script(request.workload).keeps_pages));
}

std::unique_ptr<Subject> on_directory(Request &request)
{
	return request.on(make_directory(request.options.directory, false));
}

std::unique_ptr<Subject> on_pswap(Request &request)
{
	return make_pswap_subject(request.library, std::move(request.workload));
}

} // namespace
} // namespace crashgen::fs

std::unique_ptr<crashgen::Subject> crashgen::make_subject(const Library &library,
							  const SubjectOptions &options)
{
	static const std::map<std::string, std::unique_ptr<Subject> (*)(fs::Request &)> targets = {
		{"ctfs", fs::on_ctfs},
		{"directory", fs::on_directory},
		{"pswap", fs::on_pswap},
	};
	fs::Request request{library, options, fs::guarantee_named(options.mode),
			    fs::Workload::parse(options.workload)};
	const char *usual = request.workload.is_raw() ? "pswap" : "ctfs";
	const auto target = targets.find(options.name.empty() ? usual : options.name);

	if (target == targets.end())
		throw BadInput("unknown subject '" + options.name + "'");
	return target->second(request);
}
