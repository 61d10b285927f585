#include "core/model/model.h"

#include "core/model/adapters/adapters.h"
#include "core/model/encodings/encodings.h"
#include "core/storage/hub_scope.h"
#include "core/storage/snapshot.h"

namespace tensorgraft {

const Model &modelOf(const Checkpoint &checkpoint)
{
    static const Model none;
    return checkpoint.model() ? *checkpoint.model() : none;
}

CheckpointPtr openModel(const std::string &path, const Context &context, const std::string &variant)
{
    const HubScope scope(context.stop);
    auto [weights, folder] = openFolder(path, context, variant);
    if (isHubPath(path))
        weights->addFindings({{{Diagnostic::Severity::Note, "commit",
                                "it is read at commit " + findOnHub(path).snapshot->commit()}}});
    Model model{std::move(folder)};
    model.composites = findEncodedWeights(*weights, model.folder, context);
    model.adapter = addAdaptedWeights(model.composites, *weights, model.folder, context);
    weights->setModel(std::make_shared<Model>(std::move(model)));
    return weights;
}

} // namespace tensorgraft
