#pragma once

#include "core/model/adapters/adapter.h"

#include <unordered_set>

// How adapters name their tensors. The names are in resources/adapters.json.
namespace tensorgraft {

/// A field of that file.
const Value &adapterData(std::string_view field);
bool isListed(const Value &list, std::string_view name);

/// Whether the key's last segments are those of `end`.
bool endsWithSegments(std::string_view key, std::string_view end);

/// A key, taken apart.
struct AdapterKey {
    std::string_view path;
    /// "down", "up"… as in the spellings; empty for another method's tensor.
    std::string_view role;
    AdaptedModule::Dialect dialect = AdaptedModule::Dialect::Peft;
    /// In a whole state dict: "default".
    std::string_view adapterName;
    /// That other method, where it is known.
    std::string_view method;
};

/// Quick, and true of every key that parseAdapterKey() takes apart.
bool mayBeOfAdapter(std::string_view key);
std::optional<AdapterKey> parseAdapterKey(std::string_view key);

/// What a key means to the model that an adapter is for.
struct ModelName {
    /// The name that PEFT's patterns see.
    std::string_view whole;
    /// What starts it and names a network of a pipeline, such as "unet.", and that network; or empty.
    std::string_view prefix;
    std::string_view component;

    std::string_view inComponent() const { return whole.substr(prefix.size()); }
};
ModelName modelNameOf(std::string_view key);

constexpr std::string_view peftPrefix = "base_model.model.";
constexpr std::string_view baseLayer = ".base_layer";

/// The obstacle of a state dict with all these adapters.
std::string severalAdapters(const std::vector<std::string> &names);

/// Takes out of keys the segments that PEFT adds as it wraps modules.
class Unwrapper {
public:
    explicit Unwrapper(const std::vector<AdaptedModule> &modules);

    /// Without `base_layer` and `token_adapter`. A model may have a `base_layer` of its own, which stays.
    std::string operator()(std::string_view key) const;

private:
    std::unordered_set<std::string> m_paths;
};

} // namespace tensorgraft
