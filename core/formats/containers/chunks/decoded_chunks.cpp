#include "core/formats/containers/chunks/decoded_chunks.h"

#include "core/formats/containers/chunks/chunked_tensor.h"
#include "core/io/scratch_file.h"

#include <fmt/core.h>

#include <atomic>
#include <cerrno>
#include <cstring>
#include <limits>
#include <list>
#include <map>
#include <mutex>

namespace tensorgraft {
namespace {

constexpr std::int64_t maxBytesInMemory = std::int64_t{32} << 20;
constexpr std::int64_t spillBudget = std::int64_t{1} << 30;
constexpr std::size_t spillsAlwaysKept = 4;

class CachedBytes final : public ByteSource {
public:
    CachedBytes(std::string name, std::shared_ptr<const Buffer> block)
        : ByteSource(std::move(name), block->size()), m_block(std::move(block))
    {
    }

private:
    void readBytes(std::int64_t offset, std::int64_t length, std::byte *out,
                   const Context & /*context*/) const override
    {
        std::memcpy(out, m_block->data() + offset, length);
    }

    std::shared_ptr<const Buffer> m_block;
};

/// All of a tensor's chunks, since a transposition goes through all of them for each block.
bool fitsInMemory(std::int64_t chunkBytes, const Shape &shape, const Shape &chunkShape)
{
    return chunkBytes == 0 || elementCount(chunkGrid(shape, chunkShape)) <= maxBytesInMemory / chunkBytes;
}

constexpr std::string_view spillAction = "keep decompressed chunks there (see TMPDIR)";

} // namespace

class DecodedChunks::Spill final : public ByteSource {
public:
    struct Recent {
        std::mutex mutex;
        std::list<std::shared_ptr<Spill>> newestFirst;
    };

    struct Slot {
        std::mutex decoding;
        std::int64_t offset = -1;
        bool isFilled = false;
    };

    static Recent &recent()
    {
        // Never destroyed: tensors in static storage may outlive any other static.
        static auto *const instance = new Recent;
        return *instance;
    }

    Spill()
        : ByteSource(scratchFolder(), std::numeric_limits<std::int64_t>::max()),
          m_descriptor(openScratchFile(spillAction))
    {
    }

    std::int64_t used() const { return m_used; }

    Slot &slot(std::int64_t index, std::int64_t bytes)
    {
        const std::scoped_lock lock(m_mutex);
        Slot &found = m_slots[index];
        if (found.offset < 0)
            found.offset = m_used.fetch_add(bytes);
        return found;
    }

    void write(std::int64_t offset, const std::byte *bytes, std::int64_t length)
    {
        repeat(length, [&](std::int64_t done) {
            return ::pwrite(m_descriptor.get(), bytes + done, length - done, offset + done);
        });
    }

private:
    [[noreturn]] void fail() const { throwSystemError(name(), spillAction); }

    void repeat(std::int64_t length, const std::function<ssize_t(std::int64_t done)> &transfer) const
    {
        for (std::int64_t done = 0; done < length;) {
            const ssize_t moved = transfer(done);
            if (moved > 0)
                done += moved;
            else if (moved == 0 || errno != EINTR)
                fail();
        }
    }

    void readBytes(std::int64_t offset, std::int64_t length, std::byte *out,
                   const Context & /*context*/) const override
    {
        repeat(length, [&](std::int64_t done) {
            return ::pread(m_descriptor.get(), out + done, length - done, offset + done);
        });
    }

    Descriptor m_descriptor;
    std::mutex m_mutex;
    std::map<std::int64_t, Slot> m_slots;
    std::atomic<std::int64_t> m_used = 0;
};

DecodedChunks::DecodedChunks(std::string name, DType dtype, const Shape &shape, const Shape &chunkShape)
    : m_name(std::move(name)), m_chunkBytes(bytesOf(dtype, elementCount(chunkShape))),
      m_spills(!fitsInMemory(m_chunkBytes, shape, chunkShape))
{
}

DecodedChunks::~DecodedChunks()
{
    const std::scoped_lock lock(Spill::recent().mutex);
    Spill::recent().newestFirst.remove(m_spill.lock());
}

ByteSourcePtr DecodedChunks::get(std::int64_t index, const std::function<void(const Sink &)> &decode) const
{
    if (!m_spills) {
        return std::make_shared<CachedBytes>(m_name, m_cache.get(index, [&] {
            Buffer block(m_chunkBytes);
            run(decode, [&](std::int64_t offset, const std::byte *bytes, std::int64_t length) {
                std::memcpy(block.data() + offset, bytes, length);
            });
            return block;
        }));
    }
    const std::shared_ptr<Spill> file = spill();
    Spill::Slot &slot = file->slot(index, m_chunkBytes);
    const std::scoped_lock lock(slot.decoding);
    if (!slot.isFilled) {
        run(decode, [&](std::int64_t offset, const std::byte *bytes, std::int64_t length) {
            file->write(slot.offset + offset, bytes, length);
        });
        slot.isFilled = true;
    }
    return subrange(file, slot.offset, m_chunkBytes, "a chunk");
}

void DecodedChunks::run(const std::function<void(const Sink &)> &decode,
                        const std::function<void(std::int64_t, const std::byte *, std::int64_t)> &store) const
{
    std::int64_t done = 0;
    decode([&](const std::byte *bytes, std::int64_t length) {
        if (length > m_chunkBytes - done)
            throw Error(fmt::format("a chunk expands to more than its {} bytes", m_chunkBytes));
        store(done, bytes, length);
        done += length;
    });
    if (done != m_chunkBytes)
        throw Error(fmt::format("a chunk expands to {} bytes, and should have {}", done, m_chunkBytes));
}

std::shared_ptr<DecodedChunks::Spill> DecodedChunks::spill() const
{
    const std::scoped_lock lock(Spill::recent().mutex);
    auto &recent = Spill::recent().newestFirst;
    std::shared_ptr<Spill> file = m_spill.lock();
    if (!file)
        m_spill = file = std::make_shared<Spill>();
    recent.remove(file);
    recent.push_front(file);
    std::int64_t total = 0;
    for (const std::shared_ptr<Spill> &other : recent)
        total += other->used();
    for (; total > spillBudget && recent.size() > spillsAlwaysKept; recent.pop_back())
        total -= recent.back()->used();
    return file;
}

} // namespace tensorgraft
