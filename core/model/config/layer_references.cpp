#include "core/model/config/known.h"
#include "core/model/config/layer_fields.h"

#include <fmt/core.h>

namespace tensorgraft::config {
namespace {

/// Outputs that are taken after certain layers. One whose layer is gone is taken after the layer before.
/// `first` is the number that the first layer's output has.
void followTaps(ConfigFile &config, const LayerMove &move, const std::string &path, std::int64_t first)
{
    const Value *stated = config.before(path);
    if (!stated || config.isPatched(path) || !(stated->isList() || stated->isInteger()))
        return;
    Value::List taps = stated->isList() ? stated->asList() : Value::List{*stated};
    std::set<std::int64_t> taken;
    for (Value &tap : taps) {
        if (!tap.isInteger() || tap.asInteger() < 0)
            continue;
        const std::int64_t layer = tap.asInteger() - first;
        tap = std::ranges::count_if(move.origins, [&](std::int64_t origin) { return origin <= layer; }) - 1 +
              first;
        if (tap.asInteger() < 0 || !taken.insert(tap.asInteger()).second) {
            config.problem(
                fmt::format("{} takes the output of layer {} of {}, of which nothing is left; choose "
                            "other layers, or set it with output.config",
                            path, layer, move.shown));
            return;
        }
    }
    config.follow(path, stated->isList() ? Value(taps) : taps[0]);
}

/// A backbone names its outputs: the stem, and then one for each layer.
void followStageNames(ConfigFile &config, const LayerMove &move, const std::string &section)
{
    const Value *stated = config.before(section + "stage_names");
    if (!stated || !stated->isList() || std::ssize(stated->asList()) != move.formerCount + 1)
        return;
    Value::List names{stated->asList()[0]};
    for (std::size_t at = 1; at <= move.origins.size(); ++at)
        names.emplace_back(fmt::format("stage{}", at));
    config.follow(section + "stage_names", names);
    const Value indices = config.after(section + "out_indices");
    if (!indices.isList() || !config.before(section + "out_features"))
        return;
    Value::List features;
    for (const Value &index : indices.asList()) {
        const std::int64_t at = !index.isInteger()      ? -1
                                : index.asInteger() < 0 ? index.asInteger() + std::ssize(names)
                                                        : index.asInteger();
        if (at >= 0 && at < std::ssize(names))
            features.push_back(names[at]);
    }
    config.follow(section + "out_features", features);
}

/// Pairs of a layer and a head, from which a speech model takes its time stamps.
void followAlignmentHeads(ConfigFile &generation, const LayerMove &move)
{
    const Value *stated = generation.before("alignment_heads");
    if (!stated || !stated->isList())
        return;
    Value::List pairs;
    for (const Value &pair : stated->asList()) {
        if (!pair.isList() || pair.asList().size() != 2 || !pair.asList()[0].isInteger())
            return;
        for (const std::int64_t now : move.numbersOf(pair.asList()[0].asInteger()))
            pairs.emplace_back(Value::List{now, pair.asList()[1]});
    }
    generation.follow("alignment_heads", pairs.empty() ? Value() : Value(pairs));
}

} // namespace

void followLayerReferences(Mending &mending, const LayerMove &move)
{
    if (!move.isMoved())
        return;
    ConfigFile &config = mending.config;
    if (move.isDecoder) {
        if (ConfigFile *generation = mending.follower("generation_config.json"))
            followAlignmentHeads(*generation, move);
    }
    for (const std::string &section : move.isStage || move.isDecoder ? Sections() : move.sections) {
        for (const Field &tap : known("taps").asMap()) {
            const Value *below = known("taps_above").find(tap.name);
            if (!below || section == below->asText())
                followTaps(config, move, (below ? "" : section) + tap.name, tap.value.asInteger());
        }
        followStageNames(config, move, section);
    }
}

} // namespace tensorgraft::config
