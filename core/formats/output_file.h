#pragma once

#include "core/io/descriptor.h"
#include "core/tensor/tensor.h"

namespace tensorgraft {

struct Batch;

/// Where a tensor's elements go in a file, row-major and little-endian.
struct Placement {
    /// For messages.
    std::string key;
    TensorPtr tensor;
    std::int64_t offset = 0;
};

/// A new file, not yet under its final name. A format's writer lays it out, and this evaluates
/// the tensors into it, block by block on all cores.
class OutputFile {
public:
    enum class Checksums { None, Crc32 };

    /// Creates `path`. Errors call it `shownPath`. Progress is the tensor bytes written to this file.
    OutputFile(std::string path, std::string shownPath, Context context);

    /// For a library that must open the file itself.
    const std::string &path() const { return m_path; }
    const Context &context() const { return m_context; }

    void write(std::int64_t offset, std::string_view bytes);
    /// Returns each tensor's CRC-32 when asked to. Hand over all tensors in one call where the layout allows.
    std::vector<std::uint32_t> writeTensors(const std::vector<Placement> &placements,
                                            Checksums checksums = Checksums::None);
    /// Makes the contents durable.
    void sync();

private:
    void writeBytes(std::int64_t offset, const void *bytes, std::int64_t length);
    bool copyInKernel(const Batch &batch);
    void writeBack(const Batch &batch);

    std::string m_path;
    std::string m_shownPath;
    Context m_context;
    Descriptor m_descriptor;
    std::int64_t m_tensorBytesWritten = 0;
};

} // namespace tensorgraft
