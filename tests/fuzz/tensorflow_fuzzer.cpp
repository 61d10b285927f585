// The input is a TFLite model, an index, and the entries of an index with their data: keys and values in
// turn, each after a marker. Those get past the index's checksums.
#include "core/formats/containers/castagnoli.h"
#include "core/formats/containers/little_endian.h"
#include "core/formats/tensorflow/keys.h"
#include "core/formats/tflite/tflite.h"
#include "tests/fuzz/read_in_memory.h"

using namespace tensorgraft;
using namespace tensorgraft::fuzzing;

namespace {

constexpr std::string_view marker = "\n=NEXT=";

Contents contentsOf(const tensorflow::SortedTable &index, const Input &input)
{
    const auto openData = [&](std::int64_t /*shard*/, std::int64_t /*shards*/) { return input.bytes; };
    return {.tree = tensorflow::withPlainKeys(tensorflow::readBundle(index, openData)), .nests = false};
}

/// Each marker is in the place of a block's checksum, which is mended.
Contents readIndex(const Input &input)
{
    std::string table = input.bytes->readText(0, input.bytes->size());
    for (std::size_t start = 0, end = 0; (end = table.find("=CRC", start)) != std::string::npos;
         start = end + 4) {
        const std::uint32_t crc =
            std::rotr(extendCrc32c(0, &table[start], std::int64_t(end - start)), 15) + 0xa282ead8U;
        std::memcpy(&table[end], &crc, sizeof crc);
    }
    return contentsOf(tensorflow::readTable(*bytesInMemory("index", table), {}), input);
}

Contents readEntries(const Input &input)
{
    const std::string whole = input.bytes->readText(0, input.bytes->size());
    std::vector<std::string> parts;
    for (std::size_t at = whole.find(marker), next = 0; at != std::string::npos; at = next) {
        at += marker.size();
        next = whole.find(marker, at);
        parts.push_back(whole.substr(at, next - at));
    }
    tensorflow::SortedTable index;
    for (std::size_t i = 1; i < parts.size(); i += 2)
        index[parts[i - 1]] = parts[i];
    return contentsOf(index, input);
}

} // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t *data, std::size_t size)
{
    const Input input = inputInMemory(data, size);
    exercise(tfliteFormat(), input);
    for (const auto read : {readIndex, readEntries})
        exercise({.recognises = [](const Input &) { return true; }, .read = read}, input);
    return 0;
}
