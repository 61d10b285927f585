#pragma once

#include "core/formats/folder_format.h"
#include "core/formats/output_file.h"

#include <map>

namespace tensorgraft::orbax {

/// Makes an OCDBT database of one version, whose values and only node share one file.
class DatabaseWriter {
public:
    /// TensorStore refuses a node with more.
    static constexpr std::size_t maxKeys = 1 << 20;

    void add(const std::string &key, std::string text);
    /// The tensor's bytes, cut into one value for each of `keys`. Zeros fill the last one up.
    void add(const std::vector<std::string> &keys, std::int64_t bytesEach, Placement tensor);

    std::size_t keyCount() const { return m_values.size(); }
    void write(const FileMaker &make) const;

private:
    /// `text`, or else a range of the file.
    struct Stored {
        std::string text;
        std::int64_t offset = 0;
        std::int64_t length = 0;
    };

    std::string node() const;
    std::string manifest(std::int64_t nodeBytes) const;

    std::map<std::string, Stored> m_values;
    std::vector<Placement> m_placements;
    std::int64_t m_end = 0;
};

} // namespace tensorgraft::orbax
