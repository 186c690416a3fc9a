// SPDX-License-Identifier: MIT
#include "subjects.h"

namespace crashgen {

std::unique_ptr<Subject> make_subject(const Library &library, const SubjectOptions &options)
{
	if (!options.name.empty() && options.name != "ctfs")
		throw BadInput("unknown subject '" + options.name + "'; the only one is ctfs");
	if (options.mode != "sync" && options.mode != "strict")
		throw BadInput("mode must be sync or strict, not '" + options.mode + "'");

	subjects::Workload workload = subjects::Workload::parse(options.workload);

	if (workload.is_raw())
		return subjects::make_page_subject(library, std::move(workload));
	return subjects::make_file_subject(library, std::move(workload),
					   options.mode == "sync" ? CTU_SYNC : CTU_STRICT,
					   options.consult_oracle);
}

} // namespace crashgen
