#include "core/run/output_store.h"

#include "core/io/file.h"
#include "core/io/scratch_file.h"
#include "core/tensor/cast.h"
#include "core/tensor/stored.h"

#include <cerrno>
#include <fcntl.h>
#include <limits>
#include <utility>

namespace tensorgraft {
namespace {

constexpr std::int64_t mostBytesInMemory = 128 << 20;
constexpr std::string_view action = "keep a model's outputs there (see TMPDIR)";

class OwnedBytes final : public ByteSource {
public:
    explicit OwnedBytes(std::vector<std::byte> bytes)
        : ByteSource("an output", std::ssize(bytes)), m_bytes(std::move(bytes))
    {
    }

private:
    void readBytes(std::int64_t offset, std::int64_t length, std::byte *out,
                   const Context & /*context*/) const override
    {
        std::copy_n(m_bytes.begin() + offset, length, out);
    }

    std::vector<std::byte> m_bytes;
};

KeyedTensor outputAt(ByteSourcePtr bytes, std::int64_t offset, const compute::NamedArray &like)
{
    Shape shape = like.shape;
    if (isComplex(like.dtype))
        shape.push_back(2);
    return {like.name, rawTensor(std::move(bytes), offset, componentType(like.dtype), shape, "an output")};
}

} // namespace

KeyedTensor heldInMemory(compute::NamedArray output)
{
    return outputAt(std::make_shared<OwnedBytes>(std::exchange(output.bytes, {})), 0, output);
}

KeyedTensors shapesOf(KeyedTensors outputs, std::optional<std::int64_t> samples)
{
    for (auto &[name, tensor] : outputs) {
        Shape shape = tensor->shape();
        if (samples)
            shape.at(0) = *samples;
        tensor = shapeOnlyTensor(tensor->dtype(), std::move(shape), "the output's values were not kept");
    }
    return outputs;
}

KeyedTensor OutputStore::keep(compute::NamedArray output)
{
    const std::int64_t size = std::ssize(output.bytes);
    if (m_bytesInMemory + size <= mostBytesInMemory) {
        m_bytesInMemory += size;
        return heldInMemory(std::move(output));
    }
    if (!m_fileBytes) {
        m_file = openScratchFile(action);
        Descriptor reading(::fcntl(m_file.get(), F_DUPFD_CLOEXEC, 0));
        if (!reading.isOpen())
            throwSystemError(scratchFolder(), action);
        m_fileBytes = std::make_shared<File>(
            std::move(reading),
            FileStamp{.path = scratchFolder(), .size = std::numeric_limits<std::int64_t>::max()});
    }
    for (std::int64_t done = 0; done < size;) {
        const ssize_t written =
            ::pwrite(m_file.get(), output.bytes.data() + done, size - done, m_bytesInFile + done);
        if (written < 0 && errno != EINTR)
            throwSystemError(scratchFolder(), action);
        done += std::max<ssize_t>(written, 0);
    }
    return outputAt(m_fileBytes, std::exchange(m_bytesInFile, m_bytesInFile + size), output);
}

} // namespace tensorgraft
