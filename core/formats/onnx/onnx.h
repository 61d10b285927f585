#pragma once

#include "core/formats/format.h"

namespace tensorgraft {

/// The initialisers and Constant nodes of an ONNX model, and of its subgraphs and functions.
Format onnxFormat();

} // namespace tensorgraft
