#include "core/run/output_store.h"

#include "core/io/file.h"
#include "core/io/scratch_file.h"
#include "core/tensor/cast.h"
#include "core/tensor/stored.h"

#include <cerrno>
#include <fcntl.h>
#include <limits>

namespace tensorgraft {
namespace {

constexpr std::int64_t mostBytesInMemory = 128 << 20;
constexpr std::string_view action = "keep a model's outputs there (see TMPDIR)";

} // namespace

KeyedTensor OutputStore::keep(const compute::NamedArray &output)
{
    Shape shape = output.shape;
    if (isComplex(output.dtype))
        shape.push_back(2);
    const DType dtype = componentType(output.dtype);
    const std::int64_t size = std::ssize(output.bytes);
    if (m_bytesInMemory + size <= mostBytesInMemory) {
        m_bytesInMemory += size;
        return {output.name, tensorInMemory(dtype, shape, output.bytes.data())};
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
    return {output.name, rawTensor(m_fileBytes, std::exchange(m_bytesInFile, m_bytesInFile + size), dtype,
                                   shape, "an output")};
}

} // namespace tensorgraft
