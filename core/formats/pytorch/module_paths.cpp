#include "core/formats/pytorch/module_paths.h"

#include <map>
#include <set>
#include <utility>

namespace tensorgraft::pytorch {
namespace {

std::string_view parentOf(std::string_view path)
{
    return path.substr(0, path.find('.') == std::string_view::npos ? 0 : path.rfind('.'));
}

std::string_view lastSegment(std::string_view path)
{
    return path.substr(path.rfind('.') + 1);
}

} // namespace

std::vector<std::pair<std::string, std::size_t>> renamedModulePaths(const std::vector<std::string> &paths,
                                                                    const std::vector<Child> &children)
{
    // A tensor's module moves with it, and so do the modules above for as long as the names agree.
    std::map<std::string_view, std::set<std::string_view>> moves;
    std::set<std::string_view> usedBefore;
    std::set<std::string_view> usedNow = {""};
    for (const Child &child : children) {
        std::string_view from = parentOf(child.formerName.empty() ? child.name.text : child.formerName);
        std::string_view to = parentOf(child.name.text);
        for (std::string_view path = from; usedBefore.insert(path).second;)
            path = parentOf(path);
        for (std::string_view path = to; usedNow.insert(path).second;)
            path = parentOf(path);
        while (moves[from].insert(to).second && lastSegment(from) == lastSegment(to)) {
            from = parentOf(from);
            to = parentOf(to);
        }
    }

    std::vector<std::pair<std::string, std::size_t>> renamed;
    std::map<std::string, std::pair<std::size_t, bool>, std::less<>> positions;
    const auto add = [&](std::string path, std::size_t index, bool isSure) {
        const auto [known, isNew] = positions.try_emplace(path, renamed.size(), isSure);
        if (isNew)
            renamed.emplace_back(std::move(path), index);
        else if (isSure && !std::exchange(known->second.second, true))
            renamed[known->second.first].second = index;
    };
    for (std::size_t i = 0; i < paths.size(); ++i) {
        // A module without tensors follows the nearest one above it that has some.
        std::string_view anchor = paths[i];
        while (!anchor.empty() && !usedBefore.contains(anchor))
            anchor = parentOf(anchor);
        std::string_view below = std::string_view(paths[i]).substr(anchor.size());
        below.remove_prefix(below.starts_with('.') ? 1 : 0);
        std::set<std::string_view> targets = moves[anchor];
        const bool hasMoved = !targets.empty();
        if (!hasMoved && usedNow.contains(anchor))
            targets.insert(anchor);
        for (const std::string_view target : targets) {
            add(std::string(target).append(target.empty() || below.empty() ? "" : ".").append(below), i,
                hasMoved && below.empty());
        }
    }
    return renamed;
}

} // namespace tensorgraft::pytorch
