#include "core/formats/open/rank_folder.h"

#include "core/base/text.h"
#include "core/formats/distributed/rank_files.h"
#include "core/formats/open/accidents.h"
#include "core/formats/open/libraries.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

namespace tensorgraft {
namespace {

bool isNamedLikeTrainingState(const std::string &name)
{
    const std::string lower = lowerCase(name);
    return isListed(name, "training_state") ||
           std::ranges::any_of(
               std::array{"optim", "extra_state", "rng", "scheduler", "dataloader", "data.pt"},
               [&](std::string_view start) { return lower.starts_with(start); });
}

std::string withoutNumbers(const std::string &name)
{
    std::string pattern;
    for (const char c : name) {
        if (!isDigit(c))
            pattern += c;
        else if (!pattern.ends_with('*'))
            pattern += '*';
    }
    return pattern;
}

bool holdsParts(const Folder &folder, const std::string &name)
{
    try {
        return folder.hasFile(name) && distributed::holdsRankParts(folder.open(name));
    } catch (const Error &) {
        return false;
    }
}

struct Listing {
    /// The files of the ranks, by what their names have in common.
    std::map<std::string, std::vector<std::string>> sets;
    std::vector<std::string> others;
};

/// Empty where the folder has a model's whole weights too.
Listing listRankFiles(const Folder &folder)
{
    Listing listing;
    for (const std::string &name : folder.list()) {
        if (isStandardWeightsName(name))
            return {};
        if (!name.starts_with('.') && isNamedLikeWeights(name) && !isNamedLikeTrainingState(name))
            listing.sets[withoutNumbers(name)].push_back(name);
    }
    std::erase_if(listing.sets, [&](const auto &entry) {
        const auto &[pattern, names] = entry;
        // Either end may be the damaged file that reading should name.
        const bool isSet =
            names.size() > 1 && (holdsParts(folder, names.front()) || holdsParts(folder, names.back()));
        if (!isSet)
            std::ranges::copy(names, std::back_inserter(listing.others));
        return !isSet;
    });
    return listing;
}

bool recognises(const Input &input)
{
    return input.isFolder() && !listRankFiles(*input.folder).sets.empty();
}

Contents read(const Input &input)
{
    const auto [sets, others] = listRankFiles(*input.folder);
    std::vector<std::string> patterns;
    patterns.reserve(sets.size());
    for (const auto &entry : sets)
        patterns.push_back(entry.first);
    if (sets.size() != 1)
        throw Error("it holds the ranks' files of several checkpoints, so give one a folder of its own: " +
                    listSome(patterns, 8));
    Contents contents = distributed::joinRankFiles(*input.folder, sets.begin()->second, input.context);
    if (!others.empty())
        contents.problem("ambiguous",
                         fmt::format("of the folder's checkpoints, {} is read, and not {}, which may "
                                     "hold other weights",
                                     patterns[0], listSome(others, 8)));
    return contents;
}

} // namespace

Format rankFolderFormat()
{
    return {.name = "rank files", .recognises = recognises, .read = read};
}

} // namespace tensorgraft
