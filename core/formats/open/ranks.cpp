#include "core/formats/open/ranks.h"

#include "core/base/text.h"
#include "core/formats/open/libraries.h"
#include "core/storage/hub_name.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>

namespace tensorgraft {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view oneRank = "it is one rank's part of a tensor-parallel model";

std::optional<std::int64_t> numberOf(std::string_view digits)
{
    return std::ranges::all_of(digits, isDigit) ? parseInteger(digits) : std::nullopt;
}

std::size_t findMark(const std::string &path, std::size_t from = 0)
{
    return std::min(path.find("<r>", from), path.find("<r:", from));
}

std::optional<std::int64_t> statedRankCount(const Checkpoint &rank)
{
    for (const std::string &key : folderList("rank_counts")) {
        if (const Item *item = rank.find(key); item && item->node->value.isInteger())
            return item->node->value.asInteger();
    }
    return std::nullopt;
}

} // namespace

std::optional<RankPattern> RankPattern::of(const std::string &path)
{
    const std::size_t mark = findMark(path);
    if (mark == std::string::npos || FileStamp::of(path))
        return std::nullopt;
    const std::size_t end = path.find('>', mark);
    const bool hasDigits = path[mark + 2] == ':';
    if (hasDigits && (end != mark + 4 || path[mark + 3] < '1' || path[mark + 3] > '9'))
        throw FileError(path, "write the rank as <r>, or as <r:1> to <r:9> for that many digits");
    if (findMark(path, end) != std::string::npos)
        throw FileError(path, "<r> may stand only once");
    RankPattern pattern;
    pattern.m_text = path;
    pattern.m_top = path.substr(0, path.rfind('/', mark) + 1);
    pattern.m_before = path.substr(pattern.m_top.size(), mark - pattern.m_top.size());
    pattern.m_after = path.substr(end + 1);
    if (hasDigits)
        pattern.m_digits = path[mark + 3] - '0';
    for (const std::string &name : splitText(pattern.pathOf(0), '/')) {
        if (name.empty() || name == "." || name == "..")
            throw FileError(path, "after <r> it must lead straight to a file");
    }
    return pattern;
}

std::string RankPattern::pathOf(std::int64_t rank) const
{
    return fmt::format("{}{:0{}}{}", m_before, rank, m_digits, m_after);
}

std::optional<std::int64_t> RankPattern::rankOf(std::string_view path) const
{
    if (path.size() <= m_before.size() + m_after.size() || !path.starts_with(m_before) ||
        !path.ends_with(m_after))
        return std::nullopt;
    return numberOf(path.substr(m_before.size(), path.size() - m_before.size() - m_after.size()));
}

std::multimap<std::int64_t, std::string> RankPattern::find() const
{
    const std::string below = m_after.substr(std::min(m_after.find('/'), m_after.size()));
    const Folder folder(m_top);
    std::multimap<std::int64_t, std::string> found;
    if (!folder.hasFolder("."))
        return found;
    for (const std::string &name : folder.list()) {
        if (const std::optional<std::int64_t> rank = rankOf(name + below))
            found.emplace(*rank, name + below);
    }
    return found;
}

std::vector<std::string> RankPattern::files() const
{
    std::vector<std::string> paths;
    for (const auto &[rank, path] : find()) {
        if (rank < std::ssize(paths))
            throw FileError(m_text,
                            fmt::format("{} and {} are both rank {}", paths.back(), m_top + path, rank));
        if (rank > std::ssize(paths))
            throw FileError(m_text,
                            fmt::format("rank {} is missing, though {} is there", paths.size(), path));
        paths.push_back(m_top + path);
    }
    if (paths.empty())
        throw FileError(m_text, "no file fits this pattern");
    return paths;
}

std::string rankPrefix(std::int64_t rank)
{
    return fmt::format("rank{}", rank);
}

std::optional<std::int64_t> rankOfPrefix(std::string_view prefix)
{
    return prefix.starts_with("rank") ? numberOf(prefix.substr(4)) : std::nullopt;
}

std::optional<RankPattern> ranksAround(const std::string &path)
{
    for (std::string known : folderList("rank_files")) {
        std::string whole = path;
        std::size_t start = whole.rfind('/') + 1;
        if (known.ends_with("/*")) {
            // A repository is no rank's folder.
            if (isHubPath(path) && parseHubName(path).path.value_or("").find('/') == std::string::npos)
                continue;
            std::error_code unknown;
            if (start == 0 || (start == 2 && whole[0] == '.'))
                whole = fs::absolute(path, unknown).lexically_normal();
            start = whole.rfind('/') + 1;
            known.replace(known.size() - 1, 1, whole.substr(start));
            start = start < 2 ? 0 : whole.rfind('/', start - 2) + 1;
        }
        // A name that has the mark is no rank's.
        if (findMark(whole) != std::string::npos || whole.ends_with('/') || whole.ends_with('.'))
            break;
        std::optional<RankPattern> pattern = RankPattern::of(whole.substr(0, start) + known);
        if (pattern && pattern->rankOf(std::string_view(whole).substr(start)))
            return pattern;
    }
    return std::nullopt;
}

std::optional<std::int64_t> rankCountIn(const Checkpoint &rank)
{
    if (const std::optional<std::int64_t> count = statedRankCount(rank))
        return count;
    for (const std::string &key : folderList("square_across_ranks")) {
        const Item *item = rank.find(key);
        if (!item || !item->isTensor() || item->tensor()->rank() != 2 || item->tensor()->count() == 0)
            continue;
        const Shape &shape = item->tensor()->shape();
        if (shape[1] % shape[0] == 0)
            return shape[1] / shape[0];
    }
    return std::nullopt;
}

namespace {

/// Megatron numbers a folder `mp_rank_00_001` only when there is more than one stage or group.
bool isOneStage(const std::string &path)
{
    const std::string folder = fs::absolute(path).lexically_normal().parent_path().filename();
    const std::vector<std::string> words = splitText(folder, '_');
    return folder.starts_with("mp_rank_") && words.size() > 3 &&
           std::all_of(words.begin() + 2, words.end(),
                       [](const std::string &word) { return parseInteger(word).has_value(); });
}

} // namespace

void addIfOneRank(Contents &found, const Input &input, const Checkpoint &checkpoint)
{
    if (input.isFolder() || checkpoint.contents().format == "shapes")
        return;
    if (isOneStage(input.path))
        found.problem("partial", "it is one pipeline stage or expert group of a job; give the files of all "
                                 "as sources, with a recipe that joins them");
    const std::optional<RankPattern> pattern = ranksAround(input.path);
    if (!pattern) {
        // Under another name, a job's settings may have stayed with the joined model. DeepSpeed's own do not.
        if (checkpoint.find("ds_version") && statedRankCount(checkpoint) > 1)
            found.problem("partial", fmt::format("{}; convert all ranks, named with <r>, with a recipe that "
                                                 "joins them",
                                                 oneRank));
        return;
    }
    const std::multimap<std::int64_t, std::string> ranks = pattern->find();
    if ((ranks.empty() || ranks.rbegin()->first == 0) && rankCountIn(checkpoint).value_or(1) == 1)
        return;
    found.problem("partial",
                  fmt::format("{}; convert all ranks, named as '{}', with a recipe that joins them", oneRank,
                              pattern->text()));
}

bool isAboutOneRank(const Finding &finding)
{
    return finding.diagnostic.message.starts_with(oneRank);
}

} // namespace tensorgraft
