// The input is a folder: for each file a marker, its path, a newline and its bytes.
#include "core/formats/orbax/compression.h"
#include "core/formats/orbax/pytree.h"
#include "tests/fuzz/read_in_memory.h"

#include <cstring>

using namespace tensorgraft;
using namespace tensorgraft::fuzzing;

namespace {

constexpr std::string_view marker = "\n=FILE=";

/// Mends the checksums of OCDBT's envelopes, which would otherwise stop every mutation inside them.
std::string withChecksumsMended(std::string bytes)
{
    constexpr std::string_view magic = "\x0c\xdb";
    for (std::size_t at = bytes.find(magic); at < bytes.size() && bytes.size() - at >= 16;) {
        std::uint64_t length = 0;
        std::memcpy(&length, &bytes[at + 4], sizeof length);
        const bool fits = length >= 16 && length <= bytes.size() - at;
        if (fits) {
            const std::uint32_t crc = orbax::crc32c(*bytesInMemory("envelope", bytes.substr(at, length - 4)));
            std::memcpy(&bytes[at + length - 4], &crc, sizeof crc);
        }
        at = bytes.find(magic, at + (fits ? length : 1));
    }
    return bytes;
}

Contents readFolder(const Input &input)
{
    const std::string whole = input.bytes->readText(0, input.bytes->size());
    std::map<std::string, ByteSourcePtr> files;
    for (std::size_t at = whole.find(marker), next = 0; at != std::string::npos; at = next) {
        at += marker.size();
        next = whole.find(marker, at);
        const std::string file = whole.substr(at, next - at);
        const std::string path = file.substr(0, file.find('\n'));
        files[path] =
            bytesInMemory(path, withChecksumsMended(file.substr(std::min(path.size() + 1, file.size()))));
    }
    const auto shared = std::make_shared<const decltype(files)>(std::move(files));
    return orbax::readPytree(
        [shared](const std::string &path) { return shared->contains(path) ? shared->at(path) : nullptr; },
        {});
}

} // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t *data, std::size_t size)
{
    exercise({.recognises = [](const Input &) { return true; }, .read = readFolder},
             inputInMemory(data, size));
    return 0;
}
