#include "core/tensor/spill.h"

#include "core/io/aside.h"
#include "core/io/file.h"
#include "core/io/scratch_file.h"
#include "core/tensor/recent.h"
#include "core/tensor/stored.h"

#include <cerrno>
#include <cstring>
#include <fcntl.h>

namespace tensorgraft {
namespace {

constexpr std::int64_t mostBytesInMemory = 4 << 20;
/// Up to this size, making values again is cheaper than a file.
constexpr std::int64_t alwaysInMemoryBytes = 256 << 10;
/// Freeing more holds the thread for longer than Cancel may take.
constexpr std::int64_t slowToFreeBytes = 128 << 20;
constexpr std::string_view action = "keep intermediate values there (see TMPDIR)";

Recent &recentSpills(bool inFile)
{
    // Never destroyed: tensors in static storage may outlive any other static.
    static auto *const memory = new Recent(16 << 20, 1);
    static auto *const files = new Recent(1 << 30, 3);
    return inFile ? *files : *memory;
}

class BorrowedBytes final : public ByteSource {
public:
    explicit BorrowedBytes(const Buffer &bytes) : ByteSource("memory", bytes.size()), m_data(bytes.data()) {}

private:
    void readBytes(std::int64_t offset, std::int64_t length, std::byte *out,
                   const Context & /*context*/) const override
    {
        std::memcpy(out, m_data + offset, length);
    }

    const std::byte *m_data;
};

} // namespace

Spill::Spill(DType dtype, std::int64_t count, bool isRepeated) : m_dtype(dtype)
{
    const std::int64_t size = bytesOf(dtype, count);
    if (size <= (isRepeated ? alwaysInMemoryBytes : mostBytesInMemory)) {
        m_memory = Buffer(size);
        m_bytes = std::make_shared<BorrowedBytes>(m_memory);
        return;
    }
    m_file = openScratchFile(action);
    Descriptor reading(::fcntl(m_file.get(), F_DUPFD_CLOEXEC, 0));
    if (!reading.isOpen())
        throwSystemError(scratchFolder(), action);
    m_bytes = std::make_shared<File>(std::move(reading), FileStamp{.path = scratchFolder(), .size = size});
    // More are in use at once than are kept, and they would go on pushing each other out.
    if (isRepeated)
        recentSpills(true).keepOneMore();
}

Spill::~Spill()
{
    if (m_bytes->size() < slowToFreeBytes)
        return;
    m_result.reset();
    m_bytes.reset();
    std::vector<Descriptor> files;
    files.push_back(std::move(m_file));
    closeAside(std::move(files));
}

void Spill::addPart(std::int64_t count, PartMaker make)
{
    Part &part = m_parts.emplace_back();
    part.offset = m_addedBytes;
    part.length = bytesOf(m_dtype, count);
    part.make = std::move(make);
    m_addedBytes += part.length;
}

TensorPtr Spill::takeParts(Shape shape)
{
    return rawTensor(m_bytes, std::exchange(m_takenBytes, m_addedBytes), m_dtype, std::move(shape),
                     "a spill");
}

void Spill::fill(const Context &context)
{
    const Context listening = m_diagnostics.listening(context);
    // First the parts that no other thread is making, and then a wait for those.
    for (const bool waits : {false, true}) {
        for (Part &part : m_parts) {
            std::unique_lock lock(part.making, std::defer_lock);
            if (waits)
                lock.lock();
            if ((!waits && !lock.try_lock()) || part.isMade)
                continue;
            keep();
            if (m_file.isOpen()) {
                Buffer bytes(part.length);
                part.make(bytes.data(), listening);
                store(part.offset, bytes.data(), part.length);
            } else {
                part.make(m_memory.data() + part.offset, listening);
            }
            part.isMade = true;
            ++m_partsMade;
        }
    }
}

void Spill::fillAlone(const std::function<void()> &prepare, const Context &context)
{
    const std::scoped_lock lock(m_fillingAlone);
    if (isFilled())
        return;
    prepare();
    fill(context);
}

void Spill::read(std::int64_t first, std::int64_t count, std::byte *out, const Context &context)
{
    keep();
    m_result->read(first, count, out, context);
    m_diagnostics.tell(context);
}

void Spill::keep()
{
    // A file also takes descriptors, so each counts as some megabytes.
    const std::int64_t least = m_file.isOpen() ? 4 * mostBytesInMemory : 4096;
    recentSpills(m_file.isOpen()).use(shared_from_this(), std::max(m_bytes->size(), least));
}

void Spill::forget()
{
    recentSpills(m_file.isOpen()).forget(shared_from_this());
}

void Spill::store(std::int64_t offset, const std::byte *bytes, std::int64_t length)
{
    while (length > 0) {
        const ssize_t written = ::pwrite(m_file.get(), bytes, length, offset);
        if (written < 0 && errno != EINTR)
            throwSystemError(scratchFolder(), action);
        const std::int64_t step = std::max<ssize_t>(written, 0);
        bytes += step;
        offset += step;
        length -= step;
    }
}

} // namespace tensorgraft
