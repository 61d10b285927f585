#include "core/formats/deepspeed/deepspeed.h"
#include "core/formats/distributed/safetensors_pieces.h"
#include "core/formats/open/candidates.h"
#include "core/formats/open/detect.h"
#include "core/formats/open/ranks.h"
#include "core/formats/open/shard_index.h"
#include "core/formats/open/tree_checks.h"
#include "core/io/paths.h"
#include "core/storage/hub_scope.h"

namespace tensorgraft {

bool needsChoice(const std::string &path, const Context &context)
{
    return isFolderAt(path) && !detectFormat(inputAt(path, context));
}

std::shared_ptr<Checkpoint> openChoice(const std::string &path, const FolderChoice &choice,
                                       const Context &context)
{
    try {
        const Input input = inputAt(choice.path, context);
        Contents found;
        addPassedOver(found, choice, context);
        auto checkpoint = std::make_shared<Checkpoint>(readInput(input), path, input.folder);
        addIfOneShard(found, input);
        distributed::addIfPieces(found, checkpoint->contents(), input.path);
        addIfModuleIsElsewhere(found, *checkpoint);
        addIfOneRank(found, input, *checkpoint);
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

std::shared_ptr<Checkpoint> openCheckpoint(const std::string &path, const Context &context)
{
    const HubScope scope(context.stop);
    FolderChoice choice{path};
    while (needsChoice(choice.path, context))
        choice = chooseInFolder(choice.path, context);
    return openChoice(path, choice, context);
}

} // namespace tensorgraft
