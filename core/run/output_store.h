#pragma once

#include "core/io/descriptor.h"
#include "core/run/keyed_tensors.h"

namespace tensorgraft {

/// Takes over its memory. A complex tensor becomes pairs on a last axis.
KeyedTensor heldInMemory(compute::NamedArray output);
/// Without their values. `samples` is the size of each first axis, if given.
KeyedTensors shapesOf(KeyedTensors outputs, std::optional<std::int64_t> samples = {});

/// Keeps a model's outputs: the first in memory, and the rest in a scratch file, so that the number of
/// samples does not decide how much memory a run takes.
class OutputStore {
public:
    /// As heldInMemory() gives it. The result may outlive the store.
    KeyedTensor keep(compute::NamedArray output);

private:
    std::int64_t m_bytesInMemory = 0;
    Descriptor m_file;
    ByteSourcePtr m_fileBytes;
    std::int64_t m_bytesInFile = 0;
};

} // namespace tensorgraft
