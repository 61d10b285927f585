#pragma once

#include "core/io/descriptor.h"
#include "core/run/keyed_tensors.h"

namespace tensorgraft {

/// Keeps a model's outputs: the first in memory, and the rest in a scratch file, so that the number of
/// samples does not decide how much memory a run takes.
class OutputStore {
public:
    /// The result may outlive the store. A complex tensor becomes pairs on a last axis.
    KeyedTensor keep(const compute::NamedArray &output);

private:
    std::int64_t m_bytesInMemory = 0;
    Descriptor m_file;
    ByteSourcePtr m_fileBytes;
    std::int64_t m_bytesInFile = 0;
};

} // namespace tensorgraft
