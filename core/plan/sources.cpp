#include "core/plan/sources.h"

#include "core/base/json.h"
#include "core/formats/format.h"

#include <fmt/core.h>

#include <unordered_set>

namespace tensorgraft {
namespace {

Rooted rootedIfPossible(const CheckpointPtr &checkpoint, std::vector<std::string> roots)
{
    roots.push_back(detectRoot(*checkpoint).root);
    return Rooted(checkpoint, roots);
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
            source.config = parseJson(readSmallFile(folder.resolve(name), 16 << 20));
        } catch (const Error &error) {
            context.warn(fmt::format("the {} beside {} is ignored: {}", name, path, error.what()));
        }
        break;
    }
    return source;
}

Rooted combineSources(const std::vector<PlanSource> &sources, const std::vector<std::string> &roots)
{
    if (sources.empty())
        throw Error("there is no source");
    if (sources.size() == 1 && sources[0].prefix.empty())
        return Rooted(sources[0].checkpoint, roots);

    std::vector<Child> children;
    std::unordered_set<std::string> keys;
    for (const PlanSource &source : sources) {
        const Rooted rooted = rootedIfPossible(source.checkpoint, roots);
        for (const Item *item : rooted.items()) {
            const std::string key =
                (source.prefix.empty() ? "" : source.prefix + '/') + std::string(rooted.keyOf(*item));
            if (!keys.insert(key).second)
                throw FileError(
                    source.checkpoint->path(),
                    fmt::format("an earlier source has the key '{}' too; give each a prefix, as NAME=FILE",
                                key));
            children.push_back({{key}, item->node});
        }
    }
    Contents contents = sources[0].checkpoint->contents();
    contents.tree = mapNode(std::move(children));
    contents.nests = false;
    return Rooted(std::make_shared<Checkpoint>(std::move(contents), sources[0].checkpoint->path(),
                                               sources[0].checkpoint->folder()),
                  {std::string(wholeFile)});
}

} // namespace tensorgraft
