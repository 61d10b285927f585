#include "core/base/text.h"
#include "core/formats/open/candidates.h"
#include "core/formats/open/detect.h"
#include "core/formats/open/shard_index.h"

#include <fmt/core.h>

#include <filesystem>

namespace tensorgraft {

CheckpointPtr openCheckpoint(const std::string &path, const Context &context)
{
    try {
        Input input = inputAt(path, context);
        std::vector<std::string> passedOver;
        if (input.isFolder() && !detectFormat(input)) {
            FolderChoice choice = chooseInFolder(path, context);
            input = inputAt(choice.path, context);
            passedOver = std::move(choice.others);
        }
        Contents contents = readInput(input);
        const std::string name = std::filesystem::path(input.path).filename();
        if (!passedOver.empty()) {
            contents.warn(fmt::format("of the folder's checkpoints, {} is read, and not {}", name,
                                      listSome(passedOver, 8)));
        }
        if (isNamedLikeShard(name))
            contents.warn(name + " is one shard of a model; its folder or index opens them all");
        return std::make_shared<Checkpoint>(std::move(contents), path, input.folder);
    } catch (const FileError &) {
        throw;
    } catch (const Error &error) {
        throw FileError(path, error.what());
    }
}

} // namespace tensorgraft
