#pragma once

#include "core/formats/open/detect.h"
#include "core/formats/pytorch/pytorch.h"

#include <algorithm>

namespace tensorgraft::fuzzing {

/// An Error is a proper answer to any input; everything else that escapes is a finding.
template <typename Action>
bool succeeds(const Action &action)
{
    try {
        action();
        return true;
    } catch (const Error &) {
        return false;
    }
}

inline Input inputInMemory(const std::uint8_t *data, std::size_t size, FolderPtr folder = {})
{
    return inputOf(bytesInMemory("input", std::string(data, data + size)), std::move(folder), {});
}

/// Opens the input, reads both ends of its first tensors, and has it pickled again.
inline void exercise(const Format &format, const Input &input)
{
    CheckpointPtr checkpoint;
    if (!format.recognises(input) ||
        !succeeds([&] { checkpoint = std::make_shared<Checkpoint>(format.read(input)); }))
        return;
    int left = 32;
    for (const Item &item : checkpoint->items()) {
        if (!item.isTensor() || --left < 0)
            continue;
        const Tensor &tensor = *item.tensor();
        const std::int64_t count = std::min<std::int64_t>(tensor.count(), 256);
        succeeds([&] {
            tensor.read(0, count);
            tensor.read(tensor.count() - count, count);
        });
    }
    pytorch::zipFormat().check(*checkpoint);
}

} // namespace tensorgraft::fuzzing
