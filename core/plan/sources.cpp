#include "core/plan/sources.h"

#include "core/base/json.h"
#include "core/base/text.h"
#include "core/formats/open/libraries.h"
#include "core/io/folder.h"
#include "core/plan/joined_model.h"
#include "core/plan/losses.h"
#include "core/storage/hub_scope.h"

#include <fmt/core.h>

#include <unordered_set>

namespace tensorgraft {
namespace {

/// Empty when it has none of them.
std::optional<Rooted> seenFromOneOf(const CheckpointPtr &checkpoint, const std::vector<std::string> &roots)
{
    try {
        return Rooted(checkpoint, roots);
    } catch (const FileError &) {
        return std::nullopt;
    }
}

/// Says which root one of several sources is seen from.
void reportRoot(const Rooted &rooted, const std::vector<std::string> &roots, Diagnostics &diagnostics)
{
    // A file that is nothing but its weights, as an adapter is, leaves no choice.
    if (rooted.root() == wholeFile && rooted.otherRoots().empty())
        return;
    const std::string &path = rooted.checkpoint()->path();
    const std::string choice =
        fmt::format("is read from the root '{}'{}", rooted.root(),
                    rooted.otherRoots().empty() ? "" : " (also: " + listSome(rooted.otherRoots()) + ")");
    if (roots.empty() || !rooted.isDetected()) {
        diagnostics.push_back({Diagnostic::Severity::Note, "root", fmt::format("{} {}", path, choice)});
    } else {
        diagnostics.push_back(
            {Diagnostic::Severity::Problem, "root",
             fmt::format(
                 "{} has no root '{}', and {}; list a root for each source in the recipe, as `source: "
                 "{{root: [{}, {}]}}`",
                 path, roots[0], choice, roots[0], rooted.root())});
    }
    reportWeightsOutside(rooted, "name the root with --root, which is / for the whole file", diagnostics);
}

/// Adapters of one model have the same keys, and none of those reaches the output once they are merged.
bool needsOwnPrefix(const JoinedSource &source, const std::vector<JoinedSource> &earlier,
                    const std::unordered_set<std::string> &keys)
{
    return source.prefix.empty() && source.isAdapter() && !earlier.empty() && !earlier[0].isAdapter() &&
           std::ranges::any_of(source.rooted.items(), [&](const Item *item) {
               return keys.contains(std::string(source.rooted.keyOf(*item)));
           });
}

} // namespace

PlanSource openSource(const std::string &path, const Context &context, const std::string &variant)
{
    const HubScope scope(context.stop);
    PlanSource source{openModel(path, context, variant)};
    const Folder &folder = *source.checkpoint->folder();
    for (const std::string_view name : {"config.json", "params.json"}) {
        if (!folder.hasFile(name))
            continue;
        // Most recipes never read it, so a file that merely has this name must not stop them.
        try {
            const FilePtr file = folder.open(name);
            if (file->size() > maxConfigBytes)
                throw Error("it is over the limit of " + formatBytes(maxConfigBytes));
            source.config = parseJson(file->readText(0, file->size()));
        } catch (const Error &error) {
            source.config = fmt::format("the {} beside {} cannot be read: {}", name, path, error.what());
            context.warn("input", source.config.asText());
        }
        break;
    }
    return source;
}

Plan planWithSource(const std::vector<PlanSource> &sources, const std::vector<std::string> &roots,
                    const std::vector<double> &strengths, const Context &context)
{
    if (sources.empty())
        throw Error("there is no source");
    if (sources.size() == 1 && !strengths.empty())
        throw Error("the recipe has strengths for adapters, so name those after the base");
    if (sources.size() == 1 && sources[0].prefix.empty())
        return {Rooted(sources[0].checkpoint, roots)};

    std::vector<JoinedSource> joined;
    std::vector<Child> children;
    std::unordered_set<std::string> keys;
    std::vector<std::string> leftOut;
    Diagnostics diagnostics;
    bool oneHasRoot = false;
    for (const PlanSource &source : sources) {
        const std::optional<Rooted> asAsked = seenFromOneOf(source.checkpoint, roots);
        oneHasRoot = oneHasRoot || asAsked;
        const Rooted rooted = asAsked ? *asAsked : Rooted(source.checkpoint);
        reportRoot(rooted, roots, diagnostics);
        JoinedSource one{rooted, source.prefix.empty() ? "" : source.prefix + '/'};
        if (needsOwnPrefix(one, joined, keys))
            one.prefix = fmt::format("adapter{}/", joined.size());
        const std::string &prefix = joined.emplace_back(std::move(one)).prefix;
        for (const Item &item : source.checkpoint->items()) {
            context.throwIfStopped();
            if (!rooted.contains(item)) {
                leftOut.push_back(prefix + item.key);
                continue;
            }
            const std::string key = prefix + std::string(rooted.keyOf(item));
            if (!keys.insert(key).second)
                throw FileError(
                    source.checkpoint->path(),
                    fmt::format("an earlier source has the key '{}' too; give each a prefix, as NAME=FILE",
                                key));
            children.push_back({{key}, item.node});
        }
    }
    const Checkpoint &first = *sources[0].checkpoint;
    if (!oneHasRoot)
        throw FileError(first.path(), fmt::format("neither it nor another source has the root '{}'",
                                                  joinText(roots, "' or '")));
    const auto model = std::make_shared<Model>(joinedModel(joined, strengths, children, context));
    Contents contents = first.contents();
    contents.tree = mapNode(std::move(children));
    contents.nests = false;
    const auto whole = std::make_shared<Checkpoint>(std::move(contents), first.path(), first.folder());
    whole->setModel(model);
    return {.source = Rooted(whole, {std::string(wholeFile)}),
            .leftOut = std::move(leftOut),
            .diagnostics = std::move(diagnostics)};
}

} // namespace tensorgraft
