#include "core/plan/sources.h"

#include "core/base/json.h"
#include "core/base/text.h"
#include "core/formats/format.h"

#include <fmt/core.h>

#include <unordered_set>

namespace tensorgraft {
namespace {

constexpr std::int64_t maxConfigBytes = 16'000'000;

/// Says which root each of several sources is seen from.
Rooted rootOfPart(const CheckpointPtr &checkpoint, const std::vector<std::string> &roots,
                  Diagnostics &diagnostics)
{
    std::vector<std::string> wanted = roots;
    wanted.push_back(detectRoot(*checkpoint).root);
    Rooted rooted(checkpoint, wanted);
    const bool fellBack = !roots.empty() && std::ranges::count(roots, rooted.root()) == 0;
    diagnostics.push_back(
        {fellBack ? Diagnostic::Severity::Warning : Diagnostic::Severity::Note, "root",
         fmt::format("{} {}is read from the root '{}'{}", checkpoint->path(),
                     fellBack ? fmt::format("has no root '{}', and ", roots[0]) : "", rooted.root(),
                     rooted.otherRoots().empty() ? "" : " (also: " + listSome(rooted.otherRoots()) + ")")});
    return rooted;
}

} // namespace

PlanSource openSource(const std::string &path, const Context &context)
{
    PlanSource source{openCheckpoint(path, context)};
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
            context.warn("input", fmt::format("the {} beside {} is ignored: {}", name, path, error.what()));
        }
        break;
    }
    return source;
}

Plan planWithSource(const std::vector<PlanSource> &sources, const std::vector<std::string> &roots)
{
    if (sources.empty())
        throw Error("there is no source");
    if (sources.size() == 1 && sources[0].prefix.empty())
        return {Rooted(sources[0].checkpoint, roots)};

    std::vector<Child> children;
    std::unordered_set<std::string> keys;
    std::vector<std::string> leftOut;
    Diagnostics diagnostics;
    for (const PlanSource &source : sources) {
        const Rooted rooted = rootOfPart(source.checkpoint, roots, diagnostics);
        const std::string prefix = source.prefix.empty() ? "" : source.prefix + '/';
        for (const Item &item : source.checkpoint->items()) {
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
    if (countWith(Diagnostic::Severity::Note, diagnostics) == 0)
        throw FileError(first.path(), fmt::format("neither it nor another source has the root '{}'",
                                                  joinText(roots, "' or '")));
    Contents contents = first.contents();
    contents.tree = mapNode(std::move(children));
    contents.nests = false;
    return {.source = Rooted(std::make_shared<Checkpoint>(std::move(contents), first.path(), first.folder()),
                             {std::string(wholeFile)}),
            .leftOut = std::move(leftOut),
            .diagnostics = std::move(diagnostics)};
}

} // namespace tensorgraft
