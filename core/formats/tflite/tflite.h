#pragma once

#include "core/formats/format.h"

namespace tensorgraft {

/// The constants of a TensorFlow Lite (LiteRT) model.
Format tfliteFormat();

} // namespace tensorgraft
