#include "core/formats/pytorch/pytorch.h"

#include "core/formats/containers/zip/zip_writer.h"
#include "core/formats/output_file.h"
#include "core/formats/pytorch/archive.h"
#include "core/formats/pytorch/tree_pickler.h"

namespace tensorgraft::pytorch {
namespace {

bool recognises(const Input &input)
{
    if (!ZipArchive::recognises(input.head))
        return false;
    const std::string_view first = ZipArchive::firstName(input.head);
    if (first.ends_with("/data.pkl") || first.ends_with(".npy"))
        return first.ends_with("/data.pkl");
    try {
        return Archive::folderOf(ZipArchive(input.bytes)).has_value();
    } catch (const Error &) {
        return false;
    }
}

Contents read(const Input &input)
{
    const Archive archive(input.bytes);
    Contents contents =
        archive.has("constants.pkl") || !archive.has("data.pkl") ? readTorchScript(archive) : archive.read();
    archive.zip().addProblemsTo(contents);
    return contents;
}

Diagnostics check(const Checkpoint &output)
{
    try {
        return pickleTree(*output.tree(), Purpose::Check).diagnostics;
    } catch (const Error &error) {
        return {{Diagnostic::Severity::Problem, "unsupported",
                 std::string("a PyTorch file cannot be written: ") + error.what()}};
    }
}

/// There is no `.format_version`, since with one torch may assume its own exact layout of the zip file.
void write(const Checkpoint &output, OutputFile &file)
{
    PickledTree pickled = pickleTree(*output.tree(), Purpose::Write, file.context());
    std::vector<NewZipMember> members;
    members.push_back({"archive/data.pkl", std::move(pickled.pickle)});
    members.push_back({"archive/byteorder", "little"});
    for (std::size_t i = 0; i < pickled.storages.size(); ++i) {
        auto &[key, tensor] = pickled.storages[i];
        members.push_back({"archive/data/" + std::to_string(i), {}, std::move(tensor), std::move(key)});
    }
    members.push_back({"archive/version", "3\n"});
    writeZip(members, file);
}

} // namespace

Format zipFormat()
{
    return {.name = "pytorch",
            .recognises = recognises,
            .read = read,
            .extensions = {".pt", ".pth", ".bin", ".ckpt", ".pth.tar"},
            .check = check,
            .holds = canHold,
            .write = write};
}

} // namespace tensorgraft::pytorch
