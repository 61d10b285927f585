#include "core/formats/pickle/plain_pickle.h"

#include "core/formats/containers/compressed_file.h"
#include "core/formats/containers/pickle/joblib_arrays.h"
#include "core/formats/input_checks.h"
#include "core/formats/pytorch/graph.h"
#include "core/formats/pytorch/legacy.h"

#include <algorithm>

namespace tensorgraft {
namespace {

bool recognises(const Input &input)
{
    return !input.isFolder() &&
           pickle::startsLikePickle(input.head, std::ssize(input.head) == input.bytes->size());
}

/// Other formats start like a pickle too, and are to be unpacked first.
bool recognisesCompressed(const Input &input)
{
    if (input.isFolder())
        return false;
    const std::string head = decompressedHead(*input.bytes, input.head);
    const bool isSafetensors = head.size() > 8 && head[7] == '\0' && head[8] == '{';
    return !isSafetensors && pickle::startsLikePickle(head, head.size() < 4096) &&
           !pytorch::legacyFormat().recognises({.bytes = bytesInMemory(input.path, head), .head = head});
}

Contents readPickle(const ByteSourcePtr &bytes, std::int64_t fileBytes)
{
    pytorch::Graph graph{.pickle = pickle::unpickle(bytes, 0, fileBytes), .fileBytes = fileBytes};
    const std::int64_t end = graph.pickle.end;
    const auto has = [&](bool (*isMeant)(const pickle::Object &)) {
        return std::ranges::any_of(graph.pickle.instances,
                                   [&](const auto *object) { return isMeant(*object); });
    };
    if (has(pickle::namesJoblibSideFile))
        throw Error(
            "joblib wrote it before version 0.10, with its arrays in other files; load and dump it again");
    const bool isJoblib = has(pickle::describesJoblibArray);
    Contents contents = pytorch::contentsOf(std::move(graph), isJoblib ? "joblib" : "pickle");
    addIfFollowed(contents, *bytes, end, "first pickle");
    return contents;
}

Contents read(const Input &input)
{
    return readPickle(input.bytes, input.bytes->size());
}

/// Its arrays lie between its opcodes, so even listing it takes all of it.
Contents readCompressed(const Input &input)
{
    const ByteSourcePtr bytes = decompressedFile(*input.bytes, input.head, input.context);
    return readPickle(bytes, std::min(bytes->size(), 32 * input.bytes->size()));
}

} // namespace

Format plainPickleFormat()
{
    return {.name = "pickle", .recognises = recognises, .read = read};
}

Format compressedPickleFormat()
{
    return {.name = "joblib", .recognises = recognisesCompressed, .read = readCompressed};
}

} // namespace tensorgraft
