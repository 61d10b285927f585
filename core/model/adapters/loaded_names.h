#pragma once

#include "core/base/value.h"

namespace tensorgraft {

/// PEFT goes by the names that a model's tensors have in memory, and transformers changes some on loading.
/// Which, is in resources/loaded_names.json.
class LoadedNames {
public:
    /// `config` may be null. `keys` are all of the model's.
    LoadedNames(const Value &config, const std::vector<std::string> &keys);

    std::string of(std::string key) const;
    /// False where what of() gave may not be its name in memory.
    bool isSure(std::string_view name) const;

private:
    std::vector<const Value *> m_renames;
    std::vector<std::string> m_unknown;
    /// What the model has around a body that was saved without it.
    std::string m_outerModule;
};

/// The first of a config's `architectures`, or empty.
std::string architectureOf(const Value &config);

} // namespace tensorgraft
