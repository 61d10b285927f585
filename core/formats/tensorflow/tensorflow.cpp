// A checkpoint is PREFIX.index, PREFIX.data-00000-of-0000N and so on, and from TensorFlow 1 a graph in
// PREFIX.meta. A SavedModel is a graph in saved_model.pb, beside a checkpoint whose prefix is
// variables/variables.

#include "core/formats/tensorflow/tensorflow.h"

#include "core/base/text.h"
#include "core/formats/tensorflow/keys.h"

#include <fmt/core.h>

namespace tensorgraft {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view indexSuffix = ".index";
constexpr std::string_view savedVariables = "variables/variables.index";

std::string nameOf(const Input &input)
{
    return input.path.substr(input.path.rfind('/') + 1);
}

/// Its version, 1, and then a graph that starts with a message. ONNX has a name there.
bool isSavedModel(std::string_view head)
{
    if (!head.starts_with("\x08\x01\x12"))
        return head.starts_with("saved_model_schema_version:");
    std::size_t at = 3;
    while (at < head.size() && static_cast<std::uint8_t>(head[at]) >= 0x80)
        ++at;
    return at + 1 < head.size() && head[at] != 0 && head[at + 1] == '\x0a';
}

/// Its first key is empty, which tells one that is cut off.
bool isIndex(const Input &input)
{
    const bool startsLikeIndex =
        input.head.size() > 3 && input.head.starts_with("\0\0"sv) && input.head[3] == '\x08';
    return input.path.ends_with(indexSuffix) && (startsLikeIndex || tensorflow::endsLikeTable(*input.bytes));
}

bool recognises(const Input &input)
{
    if (input.isFolder())
        return false;
    const std::optional<std::string> index = tensorFlowIndexFor(nameOf(input));
    if (index && (!input.path.ends_with(".meta") || input.folder->hasFile(*index)))
        return true;
    return isSavedModel(input.head) || isIndex(input);
}

Contents readCheckpoint(const Input &input, const std::string &indexName, const ByteSource &index)
{
    const std::string prefix = indexName.substr(0, indexName.size() - indexSuffix.size());
    const auto openData = [&](std::int64_t shard, std::int64_t shards) -> ByteSourcePtr {
        const std::string name = fmt::format("{}.data-{:05}-of-{:05}", prefix, shard, shards);
        if (!input.folder->hasFile(name))
            throw FileError(index.name(), fmt::format("its data file '{}' is missing", printable(name)));
        return input.folder->open(name);
    };
    try {
        const tensorflow::Bundle bundle =
            tensorflow::readBundle(tensorflow::readTable(index, input.context), openData);
        return {.tree = tensorflow::withPlainKeys(bundle),
                .format = "tensorflow",
                .nests = false,
                .orderHasMeaning = false};
    } catch (const FileError &) {
        throw;
    } catch (const Error &error) {
        throw FileError(index.name(), error.what());
    }
}

Contents read(const Input &input)
{
    const std::string name = nameOf(input);
    if (const std::optional<std::string> index = tensorFlowIndexFor(name)) {
        if (!input.folder->hasFile(*index))
            throw Error(fmt::format("it is the data of a TensorFlow checkpoint whose index, '{}', is missing",
                                    printable(*index)));
        return readCheckpoint(input, *index, *input.folder->open(*index));
    }
    if (name.ends_with(indexSuffix))
        return readCheckpoint(input, name, *input.bytes);
    if (!input.folder->hasFile(savedVariables)) {
        throw Error(
            fmt::format("it is the graph of a SavedModel, with no {} beside it; weights that are frozen "
                        "into a graph are not read",
                        savedVariables));
    }
    return readCheckpoint(input, std::string(savedVariables), *input.folder->open(savedVariables));
}

} // namespace

Format tensorFlowFormat()
{
    return {.name = "tensorflow", .recognises = recognises, .read = read};
}

std::optional<std::string> tensorFlowIndexFor(std::string_view name)
{
    const std::size_t dot = name.rfind('.');
    if (dot == std::string_view::npos)
        return std::nullopt;
    std::string suffix(name.substr(dot));
    std::ranges::replace_if(suffix, isDigit, '0');
    if (suffix != ".data-00000-of-00000" && suffix != ".meta")
        return std::nullopt;
    return std::string(name.substr(0, dot)).append(indexSuffix);
}

} // namespace tensorgraft
