#include "core/formats/numpy/numpy.h"

#include "core/base/text.h"
#include "core/formats/containers/zip/zip_archive.h"
#include "core/formats/containers/zip/zip_writer.h"
#include "core/formats/ndarray/pickled_arrays.h"
#include "core/formats/numpy/npy_header.h"
#include "core/formats/output_checks.h"
#include "core/formats/pytorch/graph.h"

#include <fmt/core.h>

namespace tensorgraft::numpy {
namespace {

constexpr std::string_view suffix = ".npy";

/// The whole npy file of an array that holds no plain numbers, so that an npz output can keep it.
struct OpaqueArray final : NativeData {
    OpaqueArray(TensorPtr array, ByteSourcePtr file) : tensor(std::move(array)), bytes(std::move(file)) {}

    TensorPtr tensor;
    ByteSourcePtr bytes;
};

const OpaqueArray *opaqueArrayOf(const Node &node)
{
    const auto *array = dynamic_cast<const OpaqueArray *>(node.native.get());
    return array && array->tensor == node.tensor ? array : nullptr;
}

NodePtr arrayNode(const ByteSourcePtr &bytes, const NpyHeader &header, std::string_view what)
{
    const TensorPtr tensor =
        arrayIn(bytes, header.dataOffset, header.type, header.shape, header.isFortran, what);
    return tensorNode(tensor, tensor->dtype() == DType::Opaque ? std::make_shared<OpaqueArray>(tensor, bytes)
                                                               : nullptr);
}

void warnOfGuessedTypes(Contents &contents, const std::vector<std::string> &keys)
{
    if (!keys.empty()) {
        contents.warn("NumPy does not record which one-byte type these are, and they are taken "
                      "for float8_e4m3fn: " +
                      listSome(keys));
    }
}

Contents readNpy(const Input &input)
{
    const NpyHeader header = readNpyHeader(*input.bytes, "the array");
    if (!header.elementBytes) {
        const std::int64_t size = input.bytes->size();
        pytorch::Graph graph{.pickle = pickle::unpickle(input.bytes, header.dataOffset, size),
                             .fileBytes = size};
        // np.save wraps a dict of weights in an array of rank 0.
        const pickle::Object *objects = objectsOf(*graph.pickle.root);
        const pickle::Object *only = objects && header.shape.empty() ? &objects->at(0) : nullptr;
        Contents contents = pytorch::contentsOf(std::move(graph), "npy", only);
        if (only || contents.tree->kind != Node::Kind::Tensor)
            return contents;
    }
    Contents contents{.tree = arrayNode(input.bytes, header, "the array"), .format = "npy", .nests = false};
    if (header.type.dtype == DType::Float8E4M3FN)
        warnOfGuessedTypes(contents, {"tensor"});
    return contents;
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
    std::vector<std::string> guessed;
    for (const ZipMember &member : zip.members()) {
        // The archiver of macOS adds a shadow of each file.
        if (!member.name.ends_with(suffix) || member.name.starts_with("__MACOSX/") ||
            zip.find(member.name) != &member) {
            ignored.push_back(member.name);
            continue;
        }
        std::string key = member.name.substr(0, member.name.size() - suffix.size());
        const std::string what = "array '" + key + "'";
        const ByteSourcePtr bytes = zip.open(member);
        try {
            NodePtr node = arrayNode(bytes, readNpyHeader(*bytes, what), what);
            if (node->tensor->dtype() == DType::Float8E4M3FN)
                guessed.push_back(key);
            children.push_back({{std::move(key)}, std::move(node)});
        } catch (const FileError &) {
            throw;
        } catch (const Error &error) {
            throw Error(what + ": " + error.what());
        }
    }
    Contents contents{.tree = mapNode(std::move(children)), .format = "npz", .nests = false};
    if (!ignored.empty())
        contents.warn("these members are not arrays, or are repeated later, and are ignored: " +
                      listSome(ignored));
    warnOfGuessedTypes(contents, guessed);
    return contents;
}

Diagnostics check(const Checkpoint &output)
{
    LossList losses =
        lossesOfTensorsOnly(output, "npz", [](const Node &node) { return opaqueArrayOf(node) != nullptr; });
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
        else if (item.isTensor() && item.tensor()->dtype() != DType::Opaque)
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
            .write = write};
}

} // namespace tensorgraft::numpy
