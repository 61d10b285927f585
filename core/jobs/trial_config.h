#pragma once

#include "core/jobs/policy.h"
#include "core/jobs/review_config.h"
#include "core/run/model_file.h"

namespace tensorgraft::jobs {

/// Chooses the config of a student whose weights a recipe makes, so that it is the model that would be
/// written. That is the config of a conversion with the same options. Where that writes none for the
/// student's library, the student is taken for the target, as it is for the weights.
class TrialConfig {
public:
    /// Those in which the student's own config differs from the one that is patched.
    struct OtherFields {
        std::vector<std::string> stated;
        /// Mostly defaults, which one release of a library writes out and another does not.
        std::vector<std::string> oneSided;
    };

    /// Runs no code. `log` must outlive it.
    TrialConfig(const ModelSpec &student, const Log &log);

    void applyTo(ModelSpec &student) const;
    /// Call it once the student is built, since a folder without weights has no keys before. `loaded` made
    /// its weights. Returns whether it must be built again.
    bool takeStudentAsTarget(const ModelSpec &student, const Plan *loaded);
    /// Which config counts, and what was not read.
    Diagnostics diagnostics() const;

private:
    void takeFromConversion(const Plan &plan);

    const Log &m_log;
    std::string m_student;
    bool m_isFolder = false;
    bool m_needsTarget = false;
    /// Why the conversion's own config does not count; empty when it does, or when the recipe writes none.
    std::string m_obstacle;
    OtherFields m_otherFields;
    StudentConfig m_config;
    /// The conversion's, which may have other keys than the student's files, as for a head that is not tied.
    CheckpointPtr m_weights;
};

} // namespace tensorgraft::jobs
