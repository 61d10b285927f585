#pragma once

#include "core/jobs/output_guard.h"
#include "core/jobs/policy.h"
#include "core/jobs/trial.h"
#include "core/run/trial_programs.h"

namespace tensorgraft::jobs {

Policy policyOf(const TrialRequest &request);

/// A request's inputs, opened, and its models, loaded. This runs their code.
class LoadedTrial {
public:
    /// What is wrong with the files or the weights goes to the log.
    LoadedTrial(const TrialRequest &request, Participants::Who who, Log &log,
                InputsFor purpose = InputsFor::Comparing);

    const Trial &trial() const { return m_trial; }
    /// Only while the log has no problem.
    Participants &models() { return *m_models; }
    const InputFiles &inputFiles() const { return m_inputFiles; }

    /// Before a long run: guards the output, and logs what would keep content like this from being written.
    void checkOutput(const CheckpointPtr &like, const OutputRequest &output) const;
    /// Returns whether it was written. Only the content's own files must still be as they were: a long run is
    /// not lost to a change in the rest.
    bool save(const CheckpointPtr &content, const OutputRequest &output, std::stop_token stop) const;

    void fill(TrialResult &result, bool hasStudentRun) const;

private:
    Log &m_log;
    Trial m_trial;
    std::optional<Participants> m_models;
    InputFiles m_inputFiles;
};

} // namespace tensorgraft::jobs
