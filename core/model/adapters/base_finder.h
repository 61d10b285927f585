#pragma once

#include "core/model/adapters/diffusers_names.h"
#include "core/model/adapters/placement.h"

#include <map>

namespace tensorgraft {

/// Finds a base's keys by the names that one adapter has for them. They may differ in the wrappers around
/// the model, in dots and underscores, and in the ways that resources/adapters.json lists.
class BaseFinder {
public:
    /// `prefix` starts all keys of the `weights`, but not those of the folder's components.
    BaseFinder(const BaseWeights &weights, const std::string &prefix, const ModelFolder &folder,
               const Adapter &adapter);

    /// Empty when no key, or more than one, has that name.
    std::string find(const std::string &component, const std::string &name) const;
    /// Empty unless the module is fused of several layers, and each of those is among the `weights`.
    std::vector<FusedShare> sharesInBase(const AdaptedModule &module, const BaseWeights &weights) const;

private:
    /// One side may have one more module around all others, such as `bert.`.
    struct Shift {
        std::string added;
        std::string removed;

        auto operator<=>(const Shift &) const = default;
    };
    /// The base's keys for one component of the adapter. An empty key stands for several.
    struct Network {
        std::unordered_map<std::string, std::string> byName;
        std::unordered_map<std::string, std::string> byFlatName;
        std::unordered_map<std::string, std::string> byWords;
        /// Without their first word or module, and what that is.
        std::unordered_multimap<std::string, std::string> outerByInnerWords;
        std::vector<const Value *> renames;
        Shift shift;

        void add(const std::string &name, const std::string &key);
        std::vector<std::string> spellingsOf(const std::string &name) const;
        std::string find(const std::string &name, const Shift &by) const;
        void chooseShift(const std::vector<std::string> &names);
    };

    std::map<std::string, Network> m_networks;
};

} // namespace tensorgraft
