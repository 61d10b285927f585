#pragma once

#include "core/model/folders/model_folder.h"

namespace tensorgraft::encodings {

/// What a component's config and side files say about its quantised weights.
struct Scheme {
    /// `quant_method`, in lower case. Empty when nothing is said.
    std::string method;
    /// Its `quantization_config`, with what the side files add.
    Value config;
    /// Why none of its quantised weights can be decoded, or empty.
    std::string obstacle;
    /// The model rotates its activations as it runs, and its weights are made for that.
    bool rotates = false;
    /// The model has layers that store `[in, out]`, which quantisers replace by ordinary linear ones.
    bool hasTransposedLayers = false;
    /// Every group of its config is asymmetric.
    bool hasZeroPoints = false;
    /// The sizes of blocks and groups that it names, along the last two axes.
    std::vector<Shape> blocks;
};

Scheme readScheme(const Component &component, const Folder *folder);

/// A map's field, or a null value. Configs are not trusted to have any shape.
const Value &fieldOf(const Value &map, std::string_view name);
/// Empty where the value is of another kind.
std::string textOf(const Value &value);
const Value::Map &fieldsOf(const Value &value);

/// A field of resources/encodings.json.
const Value &known(std::string_view field);

} // namespace tensorgraft::encodings
