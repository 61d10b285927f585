#include "core/formats/containers/pickle/byte_strings.h"

#include "core/formats/containers/pickle/describe.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <mutex>

namespace tensorgraft::pickle {
namespace {

using Kind = Object::Kind;

constexpr std::int64_t pieceBytes = 64 << 10;

bool continuesCharacter(char byte)
{
    return (static_cast<unsigned char>(byte) & 0xc0U) == 0x80;
}

/// The Latin-1 bytes of the characters that start in one piece of some UTF-8.
std::string decodePiece(const ByteSource &text, std::int64_t index, const Context &context)
{
    const std::int64_t start = index * pieceBytes;
    std::string piece(std::min(pieceBytes + 1, text.size() - start), '\0');
    text.read(start, std::ssize(piece), reinterpret_cast<std::byte *>(piece.data()), context);
    const std::int64_t end = std::min(pieceBytes, std::ssize(piece));
    std::string bytes;
    bytes.reserve(end);
    for (std::int64_t at = index > 0 && continuesCharacter(piece[0]) ? 1 : 0; at < end; ++at) {
        const auto lead = static_cast<unsigned char>(piece[at]);
        if (lead < 0x80)
            bytes += piece[at];
        else if ((lead == 0xc2 || lead == 0xc3) && continuesCharacter(piece[at + 1]))
            bytes += static_cast<char>(lead << 6U | (static_cast<unsigned char>(piece[++at]) & 0x3fU));
        else
            throw FileError(text.name(),
                            "a byte string in its pickle is not Latin-1, so the file is damaged");
    }
    return bytes;
}

/// Where each piece starts among the decoded bytes, and last their number.
std::vector<std::int64_t> pieceStarts(const ByteSource &text, const Context &context)
{
    std::vector<std::int64_t> starts = {0};
    for (std::int64_t index = 0; index * pieceBytes < text.size(); ++index) {
        context.throwIfStopped();
        starts.push_back(starts.back() + std::ssize(decodePiece(text, index, context)));
    }
    return starts;
}

class Latin1Bytes final : public ByteSource {
public:
    Latin1Bytes(ByteSourcePtr text, std::int64_t size)
        : ByteSource(text->name(), size), m_text(std::move(text))
    {
    }

private:
    const std::vector<std::int64_t> &starts(const Context &context) const
    {
        const std::scoped_lock lock(m_mutex);
        if (m_starts.empty())
            m_starts = pieceStarts(*m_text, context);
        if (m_starts.back() != size())
            throw FileError(name(),
                            fmt::format("an array needs {} bytes, but has {}", size(), m_starts.back()));
        return m_starts;
    }

    void readBytes(std::int64_t offset, std::int64_t length, std::byte *out,
                   const Context &context) const override
    {
        const std::vector<std::int64_t> &all = starts(context);
        std::int64_t index = std::ranges::upper_bound(all, offset) - all.begin() - 1;
        for (std::int64_t done = 0; done < length; ++index) {
            const std::string piece = decodePiece(*m_text, index, context);
            if (std::ssize(piece) != all[index + 1] - all[index])
                throw FileError(name(), "the file changed while it was being read; open it again");
            const std::string_view part =
                std::string_view(piece).substr(offset + done - all[index], length - done);
            std::memcpy(out + done, part.data(), part.size());
            done += std::ssize(part);
        }
    }

    ByteSourcePtr m_text;
    mutable std::mutex m_mutex;
    mutable std::vector<std::int64_t> m_starts;
};

const Object *encodedText(const Object &object)
{
    const Object *arguments = object.part(Object::Arguments);
    const bool isLatin1 = arguments && arguments->size == 2 && arguments->at(0).kind == Kind::Text &&
                          (arguments->at(1).text() == "latin1" || arguments->at(1).text() == "latin-1");
    return isLatin1 ? &arguments->at(0) : nullptr;
}

const Object *stringOfBytes(const Object &object)
{
    if (object.kind == Kind::Bytes || object.kind == Kind::OldString)
        return &object;
    return object.called() == "_codecs.encode" ? encodedText(object) : nullptr;
}

} // namespace

const Object *byteStringOf(const Object &object)
{
    if (!isBuiltin(object.called(), "bytearray"))
        return stringOfBytes(object);
    return object.part(Object::Arguments)->size == 1 ? stringOfBytes(object.argument(0))
                                                     : encodedText(object);
}

ByteSourcePtr dataOf(const Pickle &pickle, const Object &object, std::optional<std::int64_t> size)
{
    const Object *string = object.kind == Kind::Text ? &object : byteStringOf(object);
    if (!string)
        throw Error("expected bytes, found " + describe(object));
    ByteSourcePtr source = pickle.sourceOf(*string);
    const bool isText = string->kind == Kind::Text;
    if (size && (isText ? *size > string->size || *size < string->size / 2 : *size != string->size))
        throw Error(fmt::format("an array needs {} bytes, but has {}", *size, string->size));
    if (!isText)
        return source;
    const std::int64_t length = size ? *size : pieceStarts(*source, {}).back();
    return std::make_shared<Latin1Bytes>(std::move(source), length);
}

} // namespace tensorgraft::pickle
