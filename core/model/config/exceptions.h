#pragma once

#include "core/model/adapters/module_patterns.h"

namespace tensorgraft::config {

/// The linear layers that transformers leaves plain when it builds a quantised model.
class Exceptions {
public:
    /// Of a `quantization_config`. Empty where the rule of its method, or one of its patterns, is not known.
    static std::optional<Exceptions> of(const Value &scheme);

    /// `name` is the weight's, as nameWeights() gives it.
    bool has(const std::string &module, const std::string &name) const;
    /// The field that lists them.
    const std::string &field() const { return m_field; }

private:
    std::string m_field;
    /// These match a module, and these any that holds it.
    ModulePatterns m_own;
    ModulePatterns m_outer;
    /// Where it has no list, the library leaves the model's last layer alone.
    bool m_hasHead = false;
};

} // namespace tensorgraft::config
