#include "core/formats/hdf5/hdf5_format.h"

#include "core/formats/containers/zip/zip_archive.h"
#include "core/formats/hdf5/outline.h"
#include "core/formats/hdf5/reader.h"
#include "core/formats/hdf5/writer.h"

namespace tensorgraft {
namespace {

constexpr std::string_view signature = "\x89HDF\r\n\x1a\n";
constexpr std::string_view archivedWeights = "model.weights.h5";

/// A block of the user's own may come first, as in MATLAB's files.
bool recognisesFile(const Input &input)
{
    const std::string_view head = input.head;
    for (std::size_t at = 0; at < head.size(); at = std::max<std::size_t>(512, 2 * at)) {
        if (head.substr(at).starts_with(signature))
            return true;
    }
    return false;
}

bool recognisesLongUserBlock(const Input &input)
{
    // A tar file aligns its members alike.
    if (input.isFolder() || input.head.find("ustar") == 257)
        return false;
    const std::int64_t length = std::ssize(signature);
    for (std::int64_t at = 4096; at <= input.bytes->size() - length; at *= 2) {
        if (input.bytes->readText(at, length) == signature)
            return true;
    }
    return false;
}

Contents readPlain(const Input &input)
{
    return hdf5::readFile(input.bytes, input.bytes, input.context);
}

bool recognisesArchive(const Input &input)
{
    if (!ZipArchive::recognises(input.head))
        return false;
    try {
        return ZipArchive(input.bytes).find(archivedWeights) != nullptr;
    } catch (const Error &) {
        // Keras writes this member first.
        return ZipArchive::firstName(input.head) == "metadata.json";
    }
}

Contents readArchive(const Input &input)
{
    using enum ZipArchive::Testing;
    const ZipArchive zip(input.bytes);
    // Nothing reads the gaps of an HDF5 file, so the member would never be read whole.
    Contents contents = hdf5::readFile(zip.open(archivedWeights, Never),
                                       zip.open(archivedWeights, AtFirstRead), input.context);
    zip.addProblemsTo(contents);
    contents.format = "keras";
    return contents;
}

} // namespace

Format hdf5Format()
{
    return {.name = "hdf5",
            .recognises = recognisesFile,
            .read = readPlain,
            .extensions = {".h5", ".hdf5"},
            .holdsMetadata = true,
            .check = hdf5::check,
            .holds = hdf5::canHold,
            .write = hdf5::write};
}

Format hdf5AfterUserBlockFormat()
{
    return {.name = "hdf5", .recognises = recognisesLongUserBlock, .read = readPlain};
}

Format kerasArchiveFormat()
{
    return {.name = "keras", .recognises = recognisesArchive, .read = readArchive};
}

} // namespace tensorgraft
