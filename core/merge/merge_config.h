#pragma once

#include "core/ops/merging/methods.h"
#include "core/tensor/dtype.h"

// What a merge is to do, in the terms of mergekit's config files. A model is a position in `models`.
namespace tensorgraft::merging {

struct ModelName {
    /// As it is opened: a name on the Hub has its `hf://`.
    std::string path;
    /// To be merged into it first; may be empty.
    std::string adapter;

    std::string shown() const { return adapter.empty() ? path : path + '+' + adapter; }
};

/// A parameter's value for the tensors whose key holds `filter`.
struct FilteredValue {
    std::string name;
    std::string filter;
    /// From the first layer to the last. Numbers are interpolated, and booleans are not.
    Value::List gradient;
    int line = 0;

    /// `depth` goes from 0 to 1.
    Value at(double depth) const;
};
/// The first that fits counts.
using Parameters = std::vector<FilteredValue>;

struct SliceSource {
    std::size_t model = 0;
    /// Only where the config has slices.
    std::int64_t firstLayer = 0;
    Parameters parameters;
    int line = 0;
};

struct Slice {
    /// The base, if it is among them, is first.
    std::vector<SliceSource> sources;
    bool hasBase = false;
    std::int64_t layers = 0;
    Parameters parameters;
};

/// Whose embedding a token gets.
struct TokenSetting {
    std::string token;
    /// Empty for zeros.
    std::optional<std::size_t> model;
    /// In that model: a token's text or id.
    Value there;
    bool isForced = false;
    int line = 0;
};

struct TokenizerSetting {
    /// The folder whose tokenizer is taken; empty for the first model's.
    std::string path;
    bool isUnion = false;
    std::vector<TokenSetting> tokens;
    std::int64_t padToMultipleOf = 1;
    int line = 0;
};

struct MergeConfig {
    /// Empty for one that is made of options.
    std::string path;
    const MergeMethod *method = nullptr;
    /// The first, which is the base if there is one, gives the output its config and other files.
    std::vector<ModelName> models;
    /// One, of whole models, unless `isSliced`.
    std::vector<Slice> slices;
    bool isSliced = false;
    Parameters parameters;
    /// What the models are cast to before they are merged, and what the result is cast to.
    std::optional<DType> dtype;
    std::optional<DType> outDtype;
    std::optional<TokenizerSetting> tokenizer;
    /// `auto`, a name, a template, or empty.
    std::string chatTemplate;
    int chatTemplateLine = 0;

    /// Two paths that lead to one place are one model.
    std::optional<std::size_t> find(const ModelName &name) const;
    std::size_t add(const ModelName &name);
    /// Adds the slice, with its base first. Throws Error when the method cannot merge it.
    void addSlice(Slice slice, std::optional<std::size_t> base, int line);

    /// The text after the file's name and the line, where there are such.
    std::string placed(int line, const std::string &text) const;
    [[noreturn]] void fail(int line, const std::string &cause) const;
};

/// `base`, `union`, or else the path of a folder.
TokenizerSetting tokenizerFrom(const std::string &source);

/// A number, or a boolean in any of the ways that mergekit takes one. Throws Error, also for a name that no
/// method knows.
Value parameterValue(const std::string &name, const Value &given);

/// Reads a mergekit file. Throws FileError with the line.
MergeConfig readMergeConfig(const std::string &path);

/// An entry of resources/merging.json.
const Value &mergingData(std::string_view entry);

} // namespace tensorgraft::merging
