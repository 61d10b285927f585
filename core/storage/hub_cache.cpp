#include "core/storage/hub_cache.h"

#include "core/base/error.h"
#include "core/base/json.h"
#include "core/storage/hub_error.h"

#include <fmt/core.h>

#include <cctype>
#include <filesystem>
#include <fstream>
#include <set>
#include <sstream>

namespace tensorgraft {
namespace {

namespace fs = std::filesystem;

/// -1 for what is no regular file.
std::int64_t sizeOf(const fs::path &path)
{
    std::error_code absent;
    return static_cast<std::int64_t>(fs::file_size(path, absent));
}

/// What the files of all ranks have in common. The numbers in `fp16` and `Q4` count nothing.
std::string withoutRank(std::string_view path)
{
    std::string rest;
    for (const unsigned char c : path) {
        if (!std::isdigit(c) || (!rest.empty() && std::isalnum(static_cast<unsigned char>(rest.back())) &&
                                 !rest.ends_with("rank")))
            rest += static_cast<char>(c);
    }
    return rest;
}

/// The files of the commit's listing that those which are `cached` may need.
std::vector<HubEntry> neededIn(const std::string &tree, const std::vector<HubEntry> &cached)
{
    std::set<std::string> sets;
    for (const HubEntry &entry : cached)
        sets.insert(withoutRank(entry.path));
    std::vector<HubEntry> entries;
    try {
        std::ostringstream text;
        text << std::ifstream(tree).rdbuf();
        const Value listing = parseJson(text.str());
        for (const Field &file : listing.at("files").asMap()) {
            // An index is of weights in a format that was not wanted.
            if ((file.name.ends_with(".json") && file.name.find(".index.") == std::string::npos) ||
                sets.contains(withoutRank(file.name)))
                entries.push_back({file.name, file.value.at("size").asInteger()});
        }
    } catch (const Error &) {
        return {};
    }
    return entries;
}

} // namespace

HubCache::HubCache(const HubName &name, const std::string &cacheFolder) : m_name(name)
{
    std::string flat = name.repository;
    m_folder = fmt::format("{}/{}--{}", cacheFolder, name.kind, flat.replace(flat.find('/'), 1, "--"));
}

std::string HubCache::findCommit() const
{
    std::string commit = m_name.revision;
    if (!isHash(commit, 40))
        std::ifstream(m_folder + "/refs/" + m_name.revision) >> commit;
    if (std::error_code absent;
        !isHash(commit, 40) || !fs::is_directory(m_folder + "/snapshots/" + commit, absent))
        throw HubError(m_name.shown(),
                       fmt::format("HF_HUB_OFFLINE is set, and the cache in {} does not have it", m_folder));
    return commit;
}

std::vector<HubEntry> HubCache::listFiles(const std::string &commit) const
{
    const fs::path top = m_folder + "/snapshots/" + commit;
    std::vector<HubEntry> entries;
    std::error_code error;
    for (fs::recursive_directory_iterator entry(top, error); !error && entry != fs::end(entry);
         entry.increment(error)) {
        // A link whose blob is gone stays listed, and says so when it is read.
        if (std::error_code absent; !entry->is_directory(absent))
            entries.push_back(
                {entry->path().lexically_relative(top), sizeOf(*entry) < 0 ? 1 : sizeOf(*entry)});
    }
    if (error)
        throw HubError(top.string(), "cannot list it: " + error.message());
    for (HubEntry &needed : neededIn(m_folder + "/trees/" + commit + ".json", entries)) {
        if (std::error_code absent; !fs::exists(fs::symlink_status(top / needed.path, absent)))
            entries.push_back(std::move(needed));
    }
    return entries;
}

std::string HubCache::copyOf(const std::string &commit, const HubEntry &file) const
{
    // A blob serves every commit that has not changed the file.
    if (std::string blob = m_folder + "/blobs/" + file.blob;
        (isHash(file.blob, 40) || isHash(file.blob, 64)) && sizeOf(blob) == file.size)
        return blob;
    if (std::string named = fmt::format("{}/snapshots/{}/{}", m_folder, commit, file.path);
        sizeOf(named) == file.size)
        return named;
    return {};
}

} // namespace tensorgraft
