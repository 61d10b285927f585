#include "core/formats/hdf5/guest_rehearsal.h"

#include "core/formats/hdf5/reader.h"
#include "core/formats/hdf5/writer.h"
#include "core/formats/output_file.h"
#include "core/io/file.h"
#include "core/io/helper_process.h"
#include "core/io/scratch_file.h"

#include <fmt/core.h>

#include <filesystem>

namespace tensorgraft::hdf5 {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view damaged = "damaged";

/// Where the copy is rehearsed; it goes when this does.
struct CopyFolder {
    CopyFolder()
    {
        if (!::mkdtemp(path.data()))
            throwSystemError(scratchFolder(), "make a folder in it");
    }
    CopyFolder(const CopyFolder &) = delete;
    CopyFolder &operator=(const CopyFolder &) = delete;
    ~CopyFolder()
    {
        std::error_code ignored;
        fs::remove_all(path, ignored);
    }

    std::string path = scratchFolder() + "/tensorgraft-XXXXXX";
};

} // namespace

void rehearseInHelper(const ByteSource &file, Rehearsed what, const Context &context)
{
    const FileRange range = *file.fileRange(0);
    if (!range.file)
        return;
    // The cache's copy of a file on the Hub is not known by its own path.
    const std::string path = fs::read_symlink(fmt::format("/proc/self/fd/{}", range.file->descriptor()));
    const std::optional<CopyFolder> folder =
        what == Rehearsed::Copying ? std::optional<CopyFolder>(std::in_place) : std::nullopt;
    HelperProcess helper{std::string(rehearsalService)};
    helper.channel().send({path, std::to_string(range.offset), std::to_string(file.size()),
                           folder ? folder->path + "/copy.h5" : ""});
    if (helper.receive(context.stop).at(0) == damaged)
        throw DamagedFile(file.name());
}

void serveRehearsal(const Channel &channel)
{
    const Channel::Message question = channel.receive().value();
    const std::string &copy = question.at(3);
    std::string_view verdict;
    try {
        const ByteSourcePtr bytes = subrange(File::open(question[0]), std::stoll(question[1]),
                                             std::stoll(question[2]), "its content");
        const Checkpoint content(readFile(bytes, bytes, {}));
        if (!copy.empty()) {
            OutputFile file(copy, copy, {});
            rehearseWriting(content, file);
        }
    } catch (const DamagedFile &) {
        verdict = damaged;
    } catch (const Error &) { // NOLINT(bugprone-empty-catch): the guest meets it too, and reports it
    }
    channel.send({verdict});
}

} // namespace tensorgraft::hdf5
