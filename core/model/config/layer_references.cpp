#include "core/base/text.h"
#include "core/model/config/known.h"
#include "core/model/config/layer_fields.h"

#include <fmt/core.h>

namespace tensorgraft::config {
namespace {

std::vector<std::int64_t> newNumbersOf(const LayerMove &move, std::int64_t former)
{
    std::vector<std::int64_t> numbers;
    for (std::int64_t at = 0; at < std::ssize(move.origins); ++at) {
        if (move.origins[at] == former)
            numbers.push_back(at);
    }
    return numbers;
}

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

/// Lists of modules, and maps by module, such as those that are not quantised.
void followModules(ConfigFile &config, const LayerMove &move, const std::string &path)
{
    const Value stated = config.after(path);
    if (config.isPatched(path) || !(stated.isList() || stated.isMap()))
        return;
    Value::Map entries = stated.isMap() ? stated.asMap() : Value::Map();
    for (const Value &module : stated.isList() ? stated.asList() : Value::List()) {
        if (!module.isText())
            return;
        entries.push_back({module.asText(), {}});
    }
    Value::Map renamed;
    for (const Field &entry : entries) {
        const std::size_t found = ('.' + entry.name).find('.' + move.list);
        const std::size_t start = found == std::string::npos ? 0 : found + move.list.size();
        const std::size_t end = std::min(entry.name.find('.', start), entry.name.size());
        const std::optional<std::int64_t> number = parseInteger(entry.name.substr(start, end - start));
        const bool isOfList = found != std::string::npos && number &&
                              sectionsOf(config.original(), entry.name) == move.keySections;
        if (!isOfList)
            renamed.push_back(entry);
        for (const std::int64_t now : isOfList ? newNumbersOf(move, *number) : std::vector<std::int64_t>())
            renamed.push_back(
                {entry.name.substr(0, start) + std::to_string(now) + entry.name.substr(end), entry.value});
    }
    Value::List names;
    for (const Field &entry : renamed)
        names.emplace_back(entry.name);
    config.follow(path, stated.isMap() ? Value(renamed) : Value(names));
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
        for (const std::int64_t now : newNumbersOf(move, pair.asList()[0].asInteger()))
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
    for (const Value &path : known("module_lists").asList())
        followModules(config, move, path.asText());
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
