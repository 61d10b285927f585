#pragma once

#include "core/checkpoint/checkpoint.h"
#include "core/formats/loss_list.h"

// What the `check` of several formats has in common. `format` is the format's name in a sentence.
namespace tensorgraft {

void addUnsupportedDType(LossList &losses, const std::string &key, DType dtype, std::string_view format);
/// Tells of a quantised or sparse tensor, which is written as its values.
void addIfDecoded(LossList &losses, const std::string &key, const Tensor &tensor);
/// Tells of a tensor that is written without the tensors that were attached to it, such as its scales.
void addIfStripped(LossList &losses, const std::string &key, const Node &tensor);

bool isTensorOfNumbers(const Node &leaf);

/// For a format of nothing but dense tensors: what is left out, untied or decoded. `holds` is the Format's.
LossList lossesOfTensorsOnly(const Checkpoint &output, std::string_view format,
                             bool (*holds)(const Node &leaf));

} // namespace tensorgraft
