#include "core/formats/open/candidates.h"
#include "core/formats/open/detect.h"
#include "core/formats/open/shard_index.h"
#include "core/formats/open/tree_checks.h"

namespace tensorgraft {

std::shared_ptr<Checkpoint> openCheckpoint(const std::string &path, const Context &context)
{
    try {
        Input input = inputAt(path, context);
        Contents found;
        if (input.isFolder() && !detectFormat(input)) {
            const FolderChoice choice = chooseInFolder(path, context);
            input = inputAt(choice.path, context);
            addPassedOver(found, choice, context);
        }
        auto checkpoint = std::make_shared<Checkpoint>(readInput(input), path, input.folder);
        addIfOneShard(found, input);
        addRepeatedKeys(found, *checkpoint);
        addUngatheredTensors(found, *checkpoint);
        checkpoint->addFindings(found.findings);
        return checkpoint;
    } catch (const FileError &) {
        throw;
    } catch (const Error &error) {
        throw FileError(path, error.what());
    }
}

} // namespace tensorgraft
