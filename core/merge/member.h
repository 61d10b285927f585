#pragma once

#include "core/base/key_index.h"
#include "core/model/config/layer_tree.h"
#include "core/plan/plan.h"

namespace tensorgraft::merging {

/// A key or a name, cut around the number of its layer. It points into that text.
struct LayerKey {
    /// Each with its separator.
    std::string_view start;
    std::int64_t number = 0;
    std::string_view rest;
};

/// One model of a merge. Its weights are found by name: the key as its library takes it, which is the same
/// with or without a base model's prefix.
struct Member {
    /// The source's prefix is that of its keys in the recipe.
    Member(std::string shown, const PlanSource &opened, const std::vector<std::string> &roots);
    Member(const Member &) = delete;
    Member(Member &&) = default;
    Member &operator=(const Member &) = delete;
    Member &operator=(Member &&) = delete;
    ~Member() = default;

    std::string label;
    PlanSource source;
    /// Null where it has none.
    Value config;
    config::Weights weights;
    /// The keys of its plain values.
    std::vector<std::string> values;
    /// By the start of their names.
    std::map<std::string, config::LayerList, std::less<>> lists;

    const config::Weight *find(std::string_view name) const;
    /// Null when it has none.
    const config::Weight *embedding() const { return m_embedding; }
    std::string keyInRecipe(std::string_view key) const { return (source.prefix + '/').append(key); }

    /// Whether gradients and slices go by this one of its lists.
    bool isMain(const config::LayerList &list) const;
    /// The weight's name and its key; empty for one in no list of layers.
    std::optional<std::pair<LayerKey, LayerKey>> layerOf(const config::Weight &weight) const;

private:
    KeyIndex m_byName;
    const config::Weight *m_embedding = nullptr;
};
using Members = std::vector<Member>;

/// Throws FileError for a source that is or holds an adapter, which no method can merge.
void requireNoAdapter(const PlanSource &source);

/// One for each of the sources, which have their prefixes. `labels` are for messages. Throws Error.
Members membersOf(const std::vector<PlanSource> &sources, const std::vector<std::string> &labels,
                  const std::vector<std::string> &roots);

/// Problems for configs that give the same weights another meaning, and warnings for lesser differences.
Diagnostics checkConfigsAgree(const Members &members);

} // namespace tensorgraft::merging
