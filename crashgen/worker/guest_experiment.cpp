// SPDX-License-Identifier: MIT
#include "worker/guest_experiment.h"

#include "check/guest/console.h"
#include "check/guest/kept_run.h"
#include "support/files.h"

namespace crashgen {
namespace {

/* A kept run has sites of its own, beside those of the recoveries that this guest makes. */
constexpr uint32_t first_kept_site = 1U << 31;

/* A guest's subject has its code in the guest. */
class NoLibrary final : public Library {
	void *symbol(const char *) const override
	{
		throw BadInput("this subject needs a worker with --library, not --guest");
	}
};

} // namespace

GuestExperiment::GuestExperiment(const Job &job, guest::Guest &guest,
				 std::unique_ptr<Subject> subject)
	: job_(job), guest_(guest), subject_(std::move(subject)),
	  checker_(guest, *subject_, job.timeout, {job.depth > 1, job.task != Job::Task::survey})
{
}

std::string GuestExperiment::phase_name(int number)
{
	return number == phase_of_return ? "return" : phase(static_cast<uint8_t>(number));
}

void GuestExperiment::with_run(uint64_t, const Visit &visit)
{
	Run run = checker_.run(output_);

	/* The new run has then only taught the judge what the workload does. */
	if (!job_.recording.empty() && !run.violation && job_.state != state_of_run)
		use_kept_run(run);
	checker_.take_markers(run.calls);

	Image image(guest_.medium().image(), guest_.device_size());
	visit(run, image);
	checker_.verify(image);
}

void GuestExperiment::use_kept_run(Run &run)
{
	guest_.medium().replace([this](uint8_t *memory) {
		kept_ = guest::decode_run(job_.recording, memory, guest_.device_size());
	});
	run.calls = std::move(kept_.trace);
	for (Event &event : run.calls.events)
		event.site += first_kept_site;
}

void GuestExperiment::adapt(SearchOptions &options)
{
	options.quota.by_kind = true;
	options.rules.unit = guest_.unit();
	options.rules.tears = [](const Event &store) {
		return store.phase >= guest::first_phase_in_program;
	};
}

std::vector<std::string> GuestExperiment::after_checks(Stop)
{
	std::vector<std::string> remarks;

	for (const std::string &error : guest_.usual_errors())
		remarks.push_back(
			"The kernel prints this error for a new file system too, so it is "
			"not held against a crash state: " +
			guest::wording_of(error));
	return remarks;
}

std::string GuestExperiment::kept_run(const Run &run)
{
	return guest::encode_run(guest::named_recording(run.calls, *this, guest_.device_size()),
				 guest_.medium().image());
}

void GuestExperiment::save_image(const std::string &path)
{
	save(path, [this](std::ostream &out) {
		out.write(reinterpret_cast<const char *>(guest_.medium().image()),
			  static_cast<std::streamsize>(guest_.device_size()));
	});
}

void GuestExperiment::save_trace(const Run &run, const std::string &path)
{
	save(path, [&](std::ostream &out) {
		write_trace(out, guest::named_recording(run.calls, *this, guest_.device_size()));
	});
}

std::optional<Violation> GuestExperiment::judge(const std::string &observation,
						const Moment &moment)
{
	return guest::GuestChecker::verdict(own_judge(), observation, moment);
}

Site GuestExperiment::site(uint32_t index)
{
	return index < first_kept_site ? guest_.desk().legend().site(index)
				       : kept_.site(index - first_kept_site);
}

Stack GuestExperiment::stack(uint32_t index)
{
	return index < first_kept_site ? guest_.desk().legend().stack(index)
				       : kept_.stack(index - first_kept_site);
}

uint64_t GuestExperiment::site_hash(uint32_t index)
{
	return index < first_kept_site ? guest_.desk().legend().site_hash(index)
				       : kept_.site_hash(index - first_kept_site);
}

std::string GuestExperiment::phase(uint8_t index) const
{
	return guest_.desk().legend().phase(index);
}

std::unique_ptr<Experiment> guest_experiment(const Job &job, Workbench &bench)
{
	static const NoLibrary no_library;

	if (!bench.guest)
		bench.guest = std::make_shared<guest::Guest>(*bench.description);
	if (job.program && !bench.make_program)
		throw BadInput("this worker runs no program in a guest");
	if (job.program)
		return bench.make_program(job, *bench.guest);
	return std::make_unique<GuestExperiment>(job, *bench.guest,
						 bench.make_subject(no_library, job.subject));
}

} // namespace crashgen
