#pragma once

#include "core/model/config/folder_texts.h"
#include "core/model/config/sections.h"
#include "core/model/config/weights.h"
#include "core/model/folders/model_folder.h"

// The steps of followTensors(), in their order.
namespace tensorgraft::config {

/// An output's weight, and the one whose shape the unchanged config would expect of it.
struct Counterparts {
    const Weight *was = nullptr;
    const Weight *is = nullptr;
    /// A bit for each axis that a field accounts for.
    std::uint64_t explained = 0;

    bool isExplained(std::size_t axis) const { return (explained >> axis & 1) != 0; }
    void explain(std::size_t axis) { explained |= std::uint64_t{1} << axis; }
};

struct Mending {
    const Component &component;
    ConfigFile &config;
    FolderTexts &files;
    const Context &context;
    /// Without derived buffers.
    Weights before;
    Weights after;
    /// `before`, by key.
    std::unordered_map<std::string_view, const Weight *> byKey;

    /// Filled by followLayers().
    std::vector<Counterparts> pairs;
    std::vector<const Weight *> missing;
    std::vector<const Weight *> unexpected;

    /// What an output's weight is made from, or null.
    const Weight *sourceOf(const Weight &weight) const
    {
        const auto found = byKey.find(weight.source);
        return found == byKey.end() ? nullptr : found->second;
    }
    /// For a message.
    std::string shown(const Weight &weight) const { return component.prefix + weight.key; }
    /// A file beside the config.
    ConfigFile *follower(const std::string &name) const { return files.follower(component.prefix + name); }
};

/// With `isStated`, the config is the recipe's, and its dtype follows even where no tensor's changed.
void followDType(Mending &mending, bool isStated);
void followQuantisation(Mending &mending, bool isStated);
/// Carries the patch to the fields and files that the library reads in place of those that it names.
void followPatch(Mending &mending);
void followLayers(Mending &mending);
/// The tokenizer and the ids of tokens, against the rows of the tables.
void followVocabulary(Mending &mending);
void followLabels(Mending &mending);
void followImageSize(Mending &mending);
void followSizes(Mending &mending);
void followTies(Mending &mending);
/// Reports the weights that are plain where the config says quantised, and the reverse.
void checkExceptions(Mending &mending);
/// Reports the keys that the library would miss, or ignore.
void checkKeys(Mending &mending);
/// Reports the switches that the patch turns, against the weights that they stand for.
void checkSwitches(Mending &mending);

bool isClassifier(const ConfigFile &config, const Weight &weight);

} // namespace tensorgraft::config
