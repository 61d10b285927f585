#pragma once

#include "core/io/descriptor.h"
#include "core/tensor/kept_diagnostics.h"
#include "core/tensor/tensor.h"

#include <atomic>
#include <deque>

namespace tensorgraft {

/// A tensor's values, made once and kept: in memory when they are few, and otherwise in a scratch file.
/// Only the spills that were used last stay alive, so hold a weak pointer between reads.
class Spill : public std::enable_shared_from_this<Spill> {
public:
    using PartMaker = std::function<void(std::byte *out, const Context &)>;

    /// `isRepeated` says that these values were spilled before, and dropped while they were still needed.
    Spill(DType dtype, std::int64_t count, bool isRepeated);
    ~Spill();

    /// Lays the spill out, before it is shared: the next `count` elements are what `make` writes.
    void addPart(std::int64_t count, PartMaker make);
    /// The parts that were added since the last call, as one tensor.
    TensorPtr takeParts(Shape shape);
    void setResult(TensorPtr result) { m_result = std::move(result); }

    bool isFilled() const { return m_partsMade == m_parts.size(); }
    /// Makes the parts that are missing. Threads that call it together share the work.
    void fill(const Context &context);
    /// As fill(), but on one thread at a time, and after `prepare`.
    void fillAlone(const std::function<void()> &prepare, const Context &context);
    /// Once it is filled.
    void read(std::int64_t first, std::int64_t count, std::byte *out, const Context &context);

    /// Marks it as used just now.
    void keep();
    void forget();

private:
    struct Part {
        std::int64_t offset = 0;
        std::int64_t length = 0;
        PartMaker make;
        std::mutex making;
        bool isMade = false;
    };

    void store(std::int64_t offset, const std::byte *bytes, std::int64_t length);

    DType m_dtype;
    Buffer m_memory;
    Descriptor m_file;
    ByteSourcePtr m_bytes;
    std::deque<Part> m_parts;
    std::int64_t m_takenBytes = 0;
    std::int64_t m_addedBytes = 0;
    std::atomic<std::size_t> m_partsMade = 0;
    std::mutex m_fillingAlone;
    KeptDiagnostics m_diagnostics;
    TensorPtr m_result;
};

} // namespace tensorgraft
