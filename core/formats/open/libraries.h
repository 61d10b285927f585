#pragma once

#include "core/base/value.h"
#include "core/io/folder.h"

// What the libraries that load models call their files, from resources/model_folders.json.
namespace tensorgraft {

constexpr std::int64_t maxConfigBytes = 16'000'000;

struct Library {
    std::string name;
    std::string configName;
    /// Any program may have a `config.json`; this library's has one of these.
    std::vector<std::string> fields;
    /// What it looks for, best first.
    std::vector<std::string> weights;
    /// A field of the config that names another file, if it has one.
    std::string weightsField;
    /// Patterns for the other files that it reads, apart from a tokenizer's.
    std::vector<std::string> loads;
    bool loadsTokenizer = false;
    bool readsShards = false;
    /// Not all of its loaders read the first of `weights`, so an output keeps the name of its input.
    bool keepsName = false;
    /// Its weights are no whole model.
    bool isAdapter = false;

    bool looksFor(std::string_view plainName) const;
};

/// In the order in which they are asked to recognise a config.
const std::vector<Library> &allLibraries();
const Library &libraryNamed(std::string_view name);

/// Another entry of the data.
const Value &folderData(std::string_view entry);
std::vector<std::string> folderList(std::string_view entry);
/// Whether a name fits one of the shell patterns of an entry.
bool isListed(const std::string &name, std::string_view entry);

struct LibraryConfig {
    const Library *library = nullptr;
    Value config;
};

bool recognises(const Library &library, const Value &config);
/// Throws Error.
Value readConfig(const Folder &folder, const std::string &name);
/// Null where it is absent or cannot be read.
Value configOrNull(const Folder &folder, const std::string &name);
/// One for each library that recognises its config in the folder.
std::vector<LibraryConfig> configsIn(const Folder &folder);

/// The name of weights that a library looks for, or of their shard, index or variant.
struct WeightsName {
    /// Without those: "model.safetensors".
    std::string plain;
    std::string variant;
    bool isIndex = false;
    bool isShard = false;

    /// Of Flax, TensorFlow or ONNX, whose tensors have other names and layouts than torch's.
    bool isForeign() const;
    bool isAdapter() const;
};

/// Any word passes for a variant.
std::optional<WeightsName> parseWeightsName(std::string_view name);
/// Only the usual variants do, and `variant`.
bool isStandardWeightsName(std::string_view name, std::string_view variant = {});
/// By its extension.
bool isNamedLikeWeights(std::string_view name);

} // namespace tensorgraft
