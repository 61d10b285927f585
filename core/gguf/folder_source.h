#pragma once

#include "core/base/value.h"

#include <functional>
#include <map>

namespace tensorgraft::gguf {

/// The files of a model's folder as a conversion would write them.
struct FolderSource {
    /// The folder's own name, or empty.
    std::string name;
    /// By path: what reads the file.
    std::map<std::string, std::function<std::string()>> files;

    bool has(const std::string &path) const { return files.contains(path); }
    std::string read(const std::string &path) const { return files.at(path)(); }
    /// An empty map for an absent file. Throws FileError for one that holds no map.
    Value json(const std::string &path) const;
};

} // namespace tensorgraft::gguf
