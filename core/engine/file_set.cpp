#include "core/engine/file_set.h"

#include "core/base/json.h"
#include "core/base/text.h"
#include "core/formats/open/libraries.h"
#include "core/formats/path_tree.h"
#include "core/io/directory.h"

#include <fmt/core.h>

#include <algorithm>

namespace tensorgraft {
namespace {

namespace fs = std::filesystem;
using Severity = Diagnostic::Severity;

/// Removes the first name, or part of a name before a slash, that is a rank's.
std::optional<std::int64_t> takeRank(Path &path)
{
    for (auto name = path.begin(); name != path.end(); ++name) {
        std::string &text = name->text;
        if (const auto rank = rankOfPrefix(text); rank && name + 1 != path.end()) {
            path.erase(name);
            return rank;
        }
        for (std::size_t start = 0, slash = 0; (slash = text.find('/', start)) != std::string::npos;
             start = slash + 1) {
            if (const auto rank = rankOfPrefix(std::string_view(text).substr(start, slash - start))) {
                text.erase(start, slash + 1 - start);
                return rank;
            }
        }
    }
    return std::nullopt;
}

std::vector<CheckpointPtr> dealOut(const Checkpoint &output, Diagnostics &diagnostics)
{
    std::map<std::int64_t, PathTree> trees;
    const auto add = [&](PathTree &tree, const Path &path, const Item &item) {
        if (!tree.add(path, item.node))
            diagnostics.push_back({Severity::Problem, "two_writers",
                                   item.key + ": its place in a rank's file is taken by another key",
                                   item.key});
    };
    std::vector<const Item *> shared;
    std::vector<std::string> strays;
    for (const Item &item : output.items()) {
        Path path = item.path;
        if (const std::optional<std::int64_t> rank = takeRank(path))
            add(trees[*rank], path, item);
        else if (item.isTensor())
            strays.push_back(item.key);
        else
            shared.push_back(&item);
    }
    if (!strays.empty() || trees.empty())
        diagnostics.push_back(
            {Severity::Problem, "unsupported",
             "an output with <r> takes the keys rank0/…, rank1/…, which a recipe must make" +
                 (strays.empty() ? "" : "; these belong to no rank: " + listSome(strays))});
    std::vector<CheckpointPtr> ranks;
    for (auto &[rank, tree] : trees) {
        if (rank != std::ssize(ranks)) {
            diagnostics.push_back(
                {Severity::Problem, "unsupported",
                 fmt::format("the output has keys for rank {}, and none for rank {}", rank, ranks.size())});
            break;
        }
        for (const Item *item : shared)
            add(tree, item->path, *item);
        Contents contents = output.contents();
        contents.tree = tree.build();
        ranks.push_back(std::make_shared<Checkpoint>(std::move(contents)));
    }
    return ranks;
}

} // namespace

std::vector<std::string> FileSet::formerFiles() const
{
    const Folder folder(top);
    std::vector<std::string> paths;
    if (pattern) {
        for (const auto &[rank, path] : pattern->find()) {
            if (std::error_code absent; fs::exists(fs::symlink_status(top + path, absent)))
                paths.push_back(path);
        }
        std::ranges::sort(paths);
    } else if (folder.hasFolder(".")) {
        paths = treeUnder(top).files;
        std::erase_if(paths, [&](const std::string &path) { return !folderFormat->owns(folder, path); });
    }
    return paths;
}

FileSet layOutRanks(const Plan &plan, const Checkpoint &output, const RankPattern &pattern,
                    Diagnostics &diagnostics)
{
    FileSet set{.top = pattern.top().empty() ? "./" : pattern.top(),
                .pattern = pattern,
                .ranks = dealOut(output, diagnostics)};
    // The plan only warns of a file that it cannot make, since one file of weights does not need it.
    for (Diagnostic &diagnostic : diagnostics) {
        if (diagnostic.kind == "file")
            diagnostic.severity = Severity::Problem;
    }
    for (const auto &[name, value] : plan.output.files) {
        // The source's own config is there already when the ranks are written beside it.
        if (value.isNull() || configOrNull(Folder(set.top), name) == value)
            continue;
        if (pattern.rankOf(name))
            diagnostics.push_back(
                {Severity::Problem, "output",
                 fmt::format("the recipe's file {} has a name that the weights use", name)});
        set.texts[name] =
            value.isText() ? value.asText() : toJson(value, JsonLayout::Indented, NonFinite::AsPython) + '\n';
    }
    return set;
}

} // namespace tensorgraft
