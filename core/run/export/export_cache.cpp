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

std::int64_t nanoseconds(const timespec &time)
{
    return time.tv_sec * 1'000'000'000 + time.tv_nsec;
}

/// None of what cannot be read.
std::vector<fs::path> pathsIn(const fs::path &folder)
{
    std::vector<fs::path> paths;
    std::error_code failure;
    for (fs::directory_iterator entry(folder, failure), end; !failure && entry != end;
         entry.increment(failure))
        paths.push_back(entry->path());
    std::ranges::sort(paths);
    return paths;
}

bool isModule(const fs::path &path)
{
    const fs::path extension = path.extension();
    return extension == ".py" || extension == ".so";
}

/// Outputs that are written beside a model's code are not.
bool mattersToImport(const fs::path &path)
{
    const fs::path extension = path.extension();
    if (extension == ".pth") // Python's own are a few lines, and torch's are checkpoints.
        return path.parent_path().filename().string().ends_with("-packages");
    return isModule(path) || extension == ".dist-info" || extension == ".egg-info" ||
           (extension.empty() && std::ranges::any_of(pathsIn(path), isModule));
}

struct DependencyState {
    std::string text;
    std::int64_t lastChange = 0;
};

DependencyState stateOf(const Value &dependencies)
{
    DependencyState state;
    for (const Value &path : dependencies.at("files").asList()) {
        struct stat file{};
        if (::stat(path.asText().c_str(), &file) != 0 || !S_ISREG(file.st_mode)) {
            state.text += fmt::format("{}\n", file.st_mode & S_IFMT);
            continue;
        }
        // Nothing can set the time of the last change back.
        state.text += fmt::format("{} {} {} {}\n", file.st_ino, file.st_size, nanoseconds(file.st_mtim),
                                  nanoseconds(file.st_ctim));
        state.lastChange = std::max(state.lastChange, nanoseconds(file.st_ctim));
    }
    for (const std::string_view kind : {"listed", "searched"}) {
        for (const Value &folder : dependencies.at(kind).asList()) {
            for (const fs::path &path : pathsIn(folder.asText())) {
                if (kind == "listed" || mattersToImport(path))
                    state.text += path.string() + '\0';
            }
        }
    }
    for (const Value &name : dependencies.at("environment").asList()) {
        const char *value = std::getenv(name.asText().c_str());
        state.text += (value ? "=" + std::string(value) : "") + '\0';
    }
    return state;
}

std::uint64_t sealOf(const std::string &json, const DependencyState &state)
{
    return XXH3_64bits_withSeed(state.text.data(), state.text.size(), XXH3_64bits(json.data(), json.size()));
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
            timespec now{};
            ::clock_gettime(CLOCK_REALTIME, &now);
            m_madeAt = nanoseconds(now);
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
        if (sealOf(text, stateOf(json.at("depends_on"))) != trailer.hash)
            return std::nullopt;
        ::futimens(file->descriptor(), nullptr);
        return ExportedFiles{std::move(json), data};
    } catch (const Error &) {
        // It is absent or damaged, and is made anew.
        return std::nullopt;
    }
}

void addToCache(const std::string &key, const Value &json, const std::string &dataPath,
                const WorkFolder &work, const Context &context)
{
    const std::optional<FileStamp> data = FileStamp::of(dataPath);
    const fs::path cache = cacheFolder();
    if (json.at("depends_on").isNull() || !data || data->size > maxEntryBytes ||
        work.path().parent_path() != cache)
        return;
    const DependencyState state = stateOf(json.at("depends_on"));
    if (state.lastChange >= work.madeAt())
        return;
    const std::string text = toJson(json, JsonLayout::OneLine, NonFinite::AsPython);
    const Trailer trailer{data->size, sealOf(text, state)};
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
