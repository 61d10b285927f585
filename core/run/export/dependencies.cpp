#include "core/run/export/dependencies.h"

#include "core/base/error.h"

#include <fmt/core.h>

#include <algorithm>
#include <sys/stat.h>

namespace tensorgraft {
namespace {

namespace fs = std::filesystem;

std::int64_t nanoseconds(const timespec &time)
{
    return time.tv_sec * 1'000'000'000 + time.tv_nsec;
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

} // namespace

Dependencies::Dependencies(Value listing) : m_listing(std::move(listing))
{
    for (const Value &path : m_listing.at("files").asList()) {
        struct stat file{};
        if (::stat(path.asText().c_str(), &file) != 0 || !S_ISREG(file.st_mode)) {
            m_entries.push_back({path.asText(), std::to_string(file.st_mode & S_IFMT)});
            continue;
        }
        // Nothing can set the time of the last change back.
        const std::chrono::nanoseconds changed(nanoseconds(file.st_ctim));
        m_entries.push_back({path.asText(), fmt::format("{} {} {} {}", file.st_ino, file.st_size,
                                                        nanoseconds(file.st_mtim), changed.count())});
        m_lastChange = std::max(m_lastChange, std::chrono::system_clock::time_point(changed));
    }
    for (const std::string_view kind : {"listed", "searched"}) {
        for (const Value &folder : m_listing.at(kind).asList()) {
            Entry &entry = m_entries.emplace_back(Entry{folder.asText()});
            for (const fs::path &path : pathsIn(entry.name)) {
                if (kind == "listed" || mattersToImport(path))
                    entry.state += path.filename().string() + '/';
            }
        }
    }
    for (const Value &name : m_listing.at("environment").asList()) {
        const char *value = std::getenv(name.asText().c_str());
        m_entries.push_back({name.asText(), value ? "=" + std::string(value) : ""});
    }
}

std::string Dependencies::state() const
{
    std::string text;
    for (const Entry &entry : m_entries)
        text += entry.state + '\0';
    return text;
}

void Dependencies::requireUnchanged() const
{
    if (const Value::List &changed = m_listing.at("changed").asList(); !changed.empty())
        throw FileError(changed.front().asText(), "it changed while the models were being built");
    const Dependencies now(m_listing);
    const auto changed =
        std::ranges::mismatch(m_entries, now.m_entries, {}, &Entry::state, &Entry::state).in1;
    if (changed != m_entries.end())
        throw FileError(changed->name, "it has changed since the models were built");
}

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

} // namespace tensorgraft
