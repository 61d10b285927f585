#pragma once

#include "core/model/adapters/adapter.h"
#include "core/model/adapters/module_patterns.h"

namespace tensorgraft {

/// An `adapter_config.json`, or the same in a file's metadata.
class PeftConfig {
public:
    /// `origin` names it in messages. Text in place of the fields says why they cannot be read.
    PeftConfig(Value fields, std::string origin);

    /// What it asks for that is not computed, with the mend; or empty.
    const std::string &obstacle() const { return m_obstacle; }
    bool keepsTies() const { return isSet("ensure_weight_tying"); }
    /// Whether a parameter belongs to one of `modules_to_save`.
    bool savesCopyOf(std::string_view parameter) const;

    /// Fills in what it says about a module that the model calls `name`. Throws Error, with the mend, where
    /// the module's tensors contradict it. `attention` is the `MultiheadAttention` whose `out_proj` it is.
    void settle(AdaptedModule &module, const std::string &name, const std::string &attention) const;

private:
    const Value &field(std::string_view name) const;
    bool isSet(std::string_view name) const;
    void check() const;
    AdaptedModule::Target target(const std::string &name, std::string parameter) const;
    std::vector<AdaptedModule::Target> parameterTargets(const std::string &name) const;
    std::vector<std::int64_t> tokensOf(const std::string &name) const;
    bool addedOutputProjectionTwice() const;

    Value m_fields;
    std::string m_origin;
    std::string m_obstacle;
    ModulePatterns m_ranks;
    ModulePatterns m_alphas;
};

} // namespace tensorgraft
