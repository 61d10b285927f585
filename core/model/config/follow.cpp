#include "core/model/config/follow.h"

#include "core/checkpoint/buffers.h"
#include "core/model/config/known.h"
#include "core/model/config/mending.h"

namespace tensorgraft::config {
namespace {

bool isAsItWas(const Mending &mending)
{
    return mending.before.size() == mending.after.size() &&
           std::ranges::all_of(mending.after, [&](const Weight &weight) {
               const Weight *source = mending.sourceOf(weight);
               return source && source->key == weight.key && source->tensor == weight.uncast;
           });
}

bool becomesAnotherModel(const ConfigFile &config)
{
    return std::ranges::any_of(known("type_fields").asList(), [&](const Value &field) {
        const Value *type = config.before(field.asText());
        return type && *type != config.after(field.asText());
    });
}

void index(Mending &mending)
{
    mending.byKey.clear();
    for (const Weight &weight : mending.before)
        mending.byKey.emplace(weight.key, &weight);
}

} // namespace

void followTensors(Change change, FolderTexts &files, const Context &context)
{
    const std::string path = change.component.prefix + change.component.configName;
    // A module without a config may still have a tokenizer.
    std::optional<ConfigFile> blank;
    if (!files.has(path))
        blank.emplace(files.blank(change.component.prefix + change.component.weightsName));
    ConfigFile *config = blank ? &*blank : files.open(path);
    if (!config)
        return;
    for (const Field &field : change.patch)
        config->patch(field.name, field.value);
    // What the values reveal is told when they are written.
    const Context reading{context.stop, context.device};
    Mending mending{change.component,       *config, files, reading, std::move(change.before),
                    std::move(change.after)};
    for (Weights *side : {&mending.before, &mending.after})
        std::erase_if(*side,
                      [](const Weight &weight) { return isDerivedBuffer(weight.key, *weight.tensor); });
    index(mending);
    followDType(mending, !change.describesBefore);
    if (!blank)
        followQuantisation(mending, !change.describesBefore);
    followPatch(mending);
    if (!change.newTokens.empty())
        checkNewIds(change.newTokens, *config, mending.follower("generation_config.json"));

    // No list then follows the layers, and the weights before are about to be forgotten.
    const bool isAnotherModel = becomesAnotherModel(*config);
    if (isAnotherModel || !change.describesBefore) {
        nameWeights(mending.before, mending.after, config->original());
        checkExceptions(mending);
    }
    if (isAnotherModel)
        return;
    if (!change.describesBefore) {
        // Only the patch can then be at odds with the tensors.
        for (Weight &weight : mending.after) {
            weight.source = weight.key;
            weight.uncast = weight.tensor;
        }
        mending.before = mending.after;
        index(mending);
    }
    if (change.patch.empty() && isAsItWas(mending))
        return;
    nameWeights(mending.before, mending.after, config->original());
    followLayers(mending);
    followVocabulary(mending);
    if (blank)
        return;
    followLabels(mending);
    followImageSize(mending);
    followSizes(mending);
    followTies(mending);
    if (change.describesBefore)
        checkExceptions(mending);
    checkKeys(mending);
    checkSwitches(mending);
}

} // namespace tensorgraft::config
