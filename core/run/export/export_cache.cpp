// An entry is the tensors' bytes, the answer's JSON, and a Trailer.

#include "core/run/export/export_cache.h"

#include "core/base/json.h"
#include "core/io/aside.h"
#include "core/io/scratch_file.h"

#include <fmt/core.h>
#include <xxhash.h>

#include <algorithm>
#include <fcntl.h>
#include <fstream>
#include <sys/stat.h>

namespace tensorgraft {
namespace {

namespace fs = std::filesystem;

constexpr std::int64_t maxCacheBytes = 4'000'000'000;
constexpr std::int64_t maxEntryBytes = maxCacheBytes / 2;
constexpr std::size_t maxEntries = 1000;
constexpr std::string_view workPrefix = "work-";
/// The work folder of a run that was killed is removed after this.
constexpr std::chrono::hours longestWork(24);

struct Trailer {
    std::int64_t dataBytes = 0;
    /// Of the JSON, and of the state of what it depends on.
    std::uint64_t hash = 0;
};

/// Empty when there is no place for it.
fs::path cacheFolder()
{
    const char *own = std::getenv("XDG_CACHE_HOME");
    const char *home = std::getenv("HOME");
    if (own && own[0] == '/')
        return fs::path(own) / "tensorgraft/graphs";
    return home && home[0] == '/' ? fs::path(home) / ".cache/tensorgraft/graphs" : fs::path();
}

std::uint64_t sealOf(const std::string &json, const Dependencies &dependencies)
{
    const std::string state = dependencies.state();
    return XXH3_64bits_withSeed(state.data(), state.size(), XXH3_64bits(json.data(), json.size()));
}

void makeRoom(const fs::path &cache)
{
    std::vector<FileStamp> entries;
    std::error_code gone;
    for (const fs::path &path : pathsIn(cache)) {
        if (!path.filename().string().starts_with(workPrefix)) {
            if (const std::optional<FileStamp> stamp = FileStamp::of(path))
                entries.push_back(*stamp);
        } else if (const auto time = fs::last_write_time(path, gone);
                   !gone && fs::file_time_type::clock::now() - time > longestWork) {
            fs::remove_all(path, gone);
        }
    }
    std::ranges::sort(entries, std::greater(), &FileStamp::modifiedNanoseconds);
    std::int64_t bytes = 0;
    for (std::size_t i = 0; i < entries.size(); ++i) {
        bytes += entries[i].size;
        if (bytes > maxCacheBytes || i >= maxEntries)
            fs::remove(entries[i].path, gone);
    }
}

} // namespace

WorkFolder::WorkFolder()
{
    for (const fs::path &parent : {cacheFolder(), fs::absolute(scratchFolder())}) {
        std::error_code failure;
        fs::create_directories(parent, failure);
        std::string path = parent / (std::string(workPrefix) + "XXXXXX");
        if (!parent.empty() && ::mkdtemp(path.data())) {
            m_path = path;
            m_madeAt = std::chrono::system_clock::now();
            return;
        }
    }
    throwSystemError(scratchFolder(), "make a folder there");
}

WorkFolder::~WorkFolder()
{
    std::error_code failure;
    fs::remove_all(m_path, failure);
}

std::string hashOf(std::string_view bytes)
{
    const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
    return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
}

std::optional<ExportedFiles> findCached(const std::string &key, const Context &context)
{
    if (cacheFolder().empty())
        return std::nullopt;
    try {
        const FilePtr file = File::open(cacheFolder() / key);
        Trailer trailer;
        const std::int64_t end = file->size() - static_cast<std::int64_t>(sizeof trailer);
        file->read(end, sizeof trailer, reinterpret_cast<std::byte *>(&trailer), context);
        const ByteSourcePtr data = subrange(file, 0, trailer.dataBytes, "the tensors");
        const std::string text = file->readText(trailer.dataBytes, end - trailer.dataBytes);
        Value json = parseJson(text);
        auto dependencies = std::make_shared<const Dependencies>(json.at("depends_on"));
        if (sealOf(text, *dependencies) != trailer.hash)
            return std::nullopt;
        ::futimens(file->descriptor(), nullptr);
        return ExportedFiles{std::move(json), data, std::move(dependencies)};
    } catch (const Error &) {
        // It is absent or damaged, and is made anew.
        return std::nullopt;
    }
}

void addToCache(const std::string &key, const ExportedFiles &exported, const std::string &dataPath,
                const WorkFolder &work, const Context &context)
{
    const std::optional<FileStamp> data = FileStamp::of(dataPath);
    const fs::path cache = cacheFolder();
    const Dependencies *dependencies = exported.dependencies.get();
    if (!dependencies || !dependencies->areComplete() || dependencies->lastChange() >= work.madeAt() ||
        !data || data->size > maxEntryBytes || work.path().parent_path() != cache)
        return;
    const std::string text = toJson(exported.json, JsonLayout::OneLine, NonFinite::AsPython);
    const Trailer trailer{data->size, sealOf(text, *dependencies)};
    std::ofstream file(dataPath, std::ios::binary | std::ios::app);
    file << text;
    file.write(reinterpret_cast<const char *>(&trailer), sizeof trailer);
    file.close();
    if (file && syncAside(Descriptor(::open(dataPath.c_str(), O_RDONLY | O_CLOEXEC)), context.stop) == 0) {
        std::error_code failure;
        fs::rename(dataPath, cache / key, failure);
    }
    makeRoom(cache);
}

} // namespace tensorgraft
