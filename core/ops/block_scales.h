#pragma once

#include "core/ops/generated.h"
#include "core/tensor/cast.h"

namespace tensorgraft {

/// The scales of a quantised weight as float32. Files older than float8_e8m0fnu store its bits as uint8.
inline TensorPtr scaleValues(const TensorPtr &scales)
{
    if (scales->dtype() != DType::UInt8) {
        if (!isFloating(scales->dtype()))
            throw Error("the scales must be floating or uint8, and are " + describe(*scales));
        return cast(scales, DType::Float32);
    }
    const auto sameBytes = [scales](std::int64_t first, std::int64_t count, std::byte *out,
                                    const Context &context) { scales->read(first, count, out, context); };
    return cast(generatedTensor(DType::Float8E8M0FNU, scales->shape(), {scales}, sameBytes), DType::Float32);
}

} // namespace tensorgraft
