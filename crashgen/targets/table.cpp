// SPDX-License-Identifier: MIT
/* The table of targets. */
#include "targets.h"

#include <map>

std::unique_ptr<crashgen::Subject> crashgen::make_subject(const Library &library,
							  const SubjectOptions &options)
{
	using namespace fs;

	const Guarantee guarantee = guarantee_named(options.mode);
	Workload workload = Workload::parse(options.workload);
	const auto on = [&](std::unique_ptr<Target> target) {
		return make_file_subject(std::move(target), std::move(workload), guarantee,
					 options.consult_oracle);
	};
	const std::map<std::string, std::function<std::unique_ptr<Subject>()>> targets = {
		{"ctfs", [&] { return on(make_ctfs(library, guarantee, workload.keeps_pages)); }},
		{"ctfs-kmod", [&] { return on(make_ctfs_in_guest(workload, options.mode)); }},
		{"guest", [&] { return on(make_guest_target(workload)); }},
		{"pswap", [&] { return make_pswap_subject(library, std::move(workload)); }},
	};
	const char *usual = workload.is_raw ? "pswap" : "ctfs";
	const auto target = targets.find(options.name.empty() ? usual : options.name);

	if (target == targets.end())
		throw BadInput("unknown subject '" + options.name + "'");
	return target->second();
}
