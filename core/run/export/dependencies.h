#pragma once

#include "core/base/value.h"

#include <chrono>
#include <filesystem>

namespace tensorgraft {

/// All that the exporter read or looked for, as it was when this was made.
class Dependencies {
public:
    /// From its `depends_on`: the `files`, the names in the `listed` folders, the modules in the `searched`
    /// ones, and the variables of the `environment`.
    explicit Dependencies(Value listing);

    /// False when a model's code has read what cannot be watched.
    bool areComplete() const { return m_listing.at("is_complete").asBool(); }
    /// Equal only while nothing has changed.
    std::string state() const;
    /// Of any of the files.
    std::chrono::system_clock::time_point lastChange() const { return m_lastChange; }
    /// Throws FileError for one that has changed since, or while the exporter ran.
    void requireUnchanged() const;

private:
    struct Entry {
        std::string name;
        std::string state;
    };

    Value m_listing;
    std::vector<Entry> m_entries;
    std::chrono::system_clock::time_point m_lastChange;
};

/// Sorted. None of what cannot be read.
std::vector<std::filesystem::path> pathsIn(const std::filesystem::path &folder);

} // namespace tensorgraft
