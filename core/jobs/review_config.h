#pragma once

#include "core/plan/plan.h"

#include <map>

// A recipe writes more than tensors. This says what of it decides the model that they go into.
namespace tensorgraft::jobs {

/// Whether two plans of one target write the same configs and code.
bool describeSameModel(const Plan &a, const Plan &b);
/// Whether all else that they write is equal too, but for the tensors' values and the stamp.
bool haveSameSettings(const Plan &a, const Plan &b);

/// How the student must be built to be the model of the plan's output.
struct StudentConfig {
    /// See ModelRequest.
    Value::Map replacedFiles;
    /// What the recipe writes and no run would read: names of files, or `output.config`.
    std::vector<std::string> unread;
};

/// The names of its files of configs and code, and `output.config`.
std::vector<std::string> configsWrittenBy(const Plan &plan);
/// Whether it writes, patches or leaves out a JSON file.
bool changesConfig(const Plan &plan);

/// For a student that reads configs. `texts` are those of the plan's output, by path.
StudentConfig studentConfigFrom(const Plan &plan, const std::map<std::string, std::string> &texts);

/// `model` is what builds the student. Only the target's own folder can be built by another config.
StudentConfig studentConfigFor(const Plan &plan, const std::string &model, const Context &context);

} // namespace tensorgraft::jobs
