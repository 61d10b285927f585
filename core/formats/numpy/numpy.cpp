#include "core/formats/numpy/numpy.h"

#include "core/base/text.h"
#include "core/formats/containers/zip/zip_archive.h"
#include "core/formats/containers/zip/zip_writer.h"
#include "core/formats/hidden_weights.h"
#include "core/formats/input_checks.h"
#include "core/formats/ndarray/pickled_arrays.h"
#include "core/formats/numpy/npy_header.h"
#include "core/formats/output_checks.h"
#include "core/formats/pytorch/graph.h"

#include <fmt/core.h>

namespace tensorgraft::numpy {
namespace {

constexpr std::string_view suffix = ".npy";
constexpr std::size_t maxArraysInOneFile = 1'000'000;

/// The whole npy file of an array that holds no plain numbers, so that an npz output can keep it.
struct OpaqueArray final : NodeOrigin {
    OpaqueArray(TensorPtr array, ByteSourcePtr file) : tensor(std::move(array)), bytes(std::move(file)) {}

    TensorPtr tensor;
    ByteSourcePtr bytes;
};

const OpaqueArray *opaqueArrayOf(const Node &node)
{
    const auto *array = dynamic_cast<const OpaqueArray *>(node.native.get());
    return array && array->tensor == node.tensor ? array : nullptr;
}

pytorch::Graph objectsIn(const ByteSourcePtr &bytes, const NpyHeader &header, std::int64_t fileBytes)
{
    return {.pickle = pickle::unpickle(bytes, header.dataOffset, fileBytes), .fileBytes = fileBytes};
}

/// For an array of objects, such as a ragged list of weights.
bool mayHoldTensors(const ByteSourcePtr &bytes, const NpyHeader &header, std::int64_t fileBytes)
{
    try {
        return !pytorch::contentsOf(objectsIn(bytes, header, fileBytes), "npy").tree->children.empty();
    } catch (const Error &) {
        return true; // An npz output can still keep it.
    }
}

NodePtr arrayNode(const ByteSourcePtr &bytes, const NpyHeader &header, std::string_view what,
                  bool hidesWeights = false)
{
    const TensorPtr tensor =
        arrayIn(bytes, header.dataOffset, header.type, header.shape, header.isFortran, what);
    if (tensor->dtype() != DType::Opaque)
        return tensorNode(tensor);
    const auto opaque = std::make_shared<OpaqueArray>(tensor, bytes);
    opaque->hidesWeights = hidesWeights;
    return tensorNode(tensor, opaque);
}

/// For a tree that is one map of arrays.
void addGuessedTypes(Contents &contents)
{
    std::vector<std::string> keys;
    for (const Child &child : contents.tree->children) {
        if (child.node->tensor->dtype() == DType::Float8E4M3FN)
            keys.push_back(child.name.text);
    }
    addProblem(
        contents, "guessed_dtype",
        "NumPy does not record which one-byte type these are, and they are taken for float8_e4m3fn; save "
        "them in a format that does, such as safetensors",
        std::move(keys));
}

bool startsArray(const ByteSource &bytes, std::int64_t offset)
{
    return bytes.readText(offset, std::min(bytes.size() - offset, std::ssize(npyMagic))) == npyMagic;
}

Contents readPickledNpy(const ByteSourcePtr &bytes, const NpyHeader &header)
{
    pytorch::Graph graph = objectsIn(bytes, header, bytes->size());
    const std::int64_t end = graph.pickle.end;
    // np.save wraps a dict of weights in an array of rank 0.
    const pickle::Object *objects = objectsOf(*graph.pickle.root);
    const pickle::Object *only = objects && header.shape.empty() ? &objects->at(0) : nullptr;
    Contents contents = pytorch::contentsOf(std::move(graph), "npy", only);
    if (!only && contents.tree->kind == Node::Kind::Tensor)
        contents = {.tree = arrayNode(bytes, header, "the array"), .format = "npy", .nests = false};
    addIfFollowed(contents, *bytes, end, "first array");
    return contents;
}

/// np.save may be called again and again on one open file.
Contents readNpy(const Input &input)
{
    std::vector<Child> arrays;
    std::int64_t offset = 0;
    do {
        input.context.throwIfStopped();
        if (arrays.size() == maxArraysInOneFile)
            throw Error(fmt::format("it has more than {} arrays", maxArraysInOneFile));
        const std::string what = arrays.empty() ? "the array" : fmt::format("the array at offset {}", offset);
        const NpyHeader header =
            readNpyHeader(*subrange(input.bytes, offset, input.bytes->size() - offset, what), what);
        if (!header.elementBytes) {
            if (arrays.empty())
                return readPickledNpy(input.bytes, header);
            break;
        }
        const std::int64_t length = header.dataOffset + elementCount(header.shape) * *header.elementBytes;
        arrays.push_back({{arrays.empty() ? "tensor" : fmt::format("tensor_{}", arrays.size())},
                          arrayNode(subrange(input.bytes, offset, length, what), header, what)});
        offset += length;
    } while (startsArray(*input.bytes, offset));
    Contents contents{.tree = mapNode(std::move(arrays)), .format = "npy", .nests = false};
    addGuessedTypes(contents);
    addIfFollowed(contents, *input.bytes, offset, "last array of numbers");
    return contents;
}

/// As np.load does, this takes a member of any name for an array if it starts as one.
bool isArray(const ZipArchive &zip, const ZipMember &member)
{
    try {
        return member.name.ends_with(suffix) || startsArray(*zip.open(member), 0);
    } catch (const Error &) {
        return false;
    }
}

bool recognisesNpz(const Input &input)
{
    if (!ZipArchive::recognises(input.head))
        return false;
    if (ZipArchive::firstName(input.head).ends_with(suffix))
        return true;
    try {
        const ZipArchive zip(input.bytes);
        return zip.members().empty() || std::ranges::any_of(zip.members(), [](const ZipMember &member) {
                   return member.name.ends_with(suffix);
               });
    } catch (const Error &) {
        return false;
    }
}

Contents readNpz(const Input &input)
{
    const ZipArchive zip(input.bytes);
    std::vector<Child> children;
    std::vector<std::string> ignored;
    for (const ZipMember &member : zip.members()) {
        // The archiver of macOS adds a shadow of each file.
        if (member.name.starts_with("__MACOSX/") || zip.find(member.name) != &member)
            continue;
        if (!isArray(zip, member)) {
            ignored.push_back(member.name);
            continue;
        }
        std::string key =
            member.name.substr(0, member.name.size() - (member.name.ends_with(suffix) ? suffix.size() : 0));
        const std::string what = "array '" + key + "'";
        const ByteSourcePtr bytes = zip.open(member);
        try {
            const NpyHeader header = readNpyHeader(*bytes, what);
            const bool hidesWeights =
                !header.elementBytes && mayHoldTensors(bytes, header, input.bytes->size());
            children.push_back({{std::move(key)}, arrayNode(bytes, header, what, hidesWeights)});
        } catch (const FileError &) {
            throw;
        } catch (const Error &error) {
            throw Error(what + ": " + error.what());
        }
    }
    Contents contents{.tree = mapNode(std::move(children)), .format = "npz", .nests = false};
    if (!ignored.empty())
        contents.warn("these members are not arrays, and are ignored: " + listSome(ignored));
    zip.addProblemsTo(contents);
    addGuessedTypes(contents);
    return contents;
}

bool canHold(const Node &leaf)
{
    return isTensorOfNumbers(leaf) || opaqueArrayOf(leaf);
}

Diagnostics check(const Checkpoint &output)
{
    LossList losses = lossesOfTensorsOnly(output, "npz", canHold);
    for (const Item &item : output.items()) {
        if (!item.isTensor())
            continue;
        const DType dtype = item.tensor()->dtype();
        if (dtype == DType::BFloat16)
            losses.changed(item.key,
                           "NumPy has no bfloat16, and loads these as V2; view them as ml_dtypes.bfloat16");
        if (dtype != DType::Opaque && codeOf(dtype).empty())
            addUnsupportedDType(losses, item.key, dtype, "npz");
        if (item.key.size() + suffix.size() > maxZipNameBytes || item.key.find('\0') != std::string::npos ||
            !isUtf8(item.key))
            losses.unsupported(item.key, "npz cannot have arrays of these names");
    }
    return losses.diagnostics();
}

void write(const Checkpoint &output, OutputFile &file)
{
    std::vector<NewZipMember> members;
    for (const Item &item : output.items()) {
        const std::string name = item.key + std::string(suffix);
        if (const OpaqueArray *array = opaqueArrayOf(*item.node))
            members.push_back({name,
                               {},
                               rawTensor(array->bytes, 0, DType::UInt8, {array->bytes->size()}, item.key),
                               item.key});
        else if (isTensorOfNumbers(*item.node))
            members.push_back({name, npyHeaderFor(*item.tensor()), item.tensor(), item.key});
    }
    writeZip(members, file);
}

} // namespace

Format npyFormat()
{
    return {.name = "npy",
            .recognises = [](const Input &input) { return input.head.starts_with(npyMagic); },
            .read = readNpy};
}

Format npzFormat()
{
    return {.name = "npz",
            .recognises = recognisesNpz,
            .read = readNpz,
            .extensions = {".npz"},
            .nests = false,
            .check = check,
            .holds = canHold,
            .write = write};
}

} // namespace tensorgraft::numpy
