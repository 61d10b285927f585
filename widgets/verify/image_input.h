#pragma once

#include "core/tensor/tensor.h"

#include <QSize>
#include <QStringList>

#include <array>

namespace tensorgraft {

struct ImagePreparation {
    QSize size;
    /// Whether to cut the middle out in the proportions of `size`, or to stretch the whole.
    bool crops = true;
    /// For red, green and blue, which run from 0 to 1 before.
    std::array<float, 3> mean{};
    std::array<float, 3> deviation{1, 1, 1};
};

/// float32 [images, 3, height, width]. A folder stands for the images in it, in natural order.
/// For a worker. Throws FileError.
TensorPtr imageBatch(const QStringList &paths, const ImagePreparation &how, const Context &context);

} // namespace tensorgraft
