#pragma once

#include "core/model/config/config_file.h"

namespace tensorgraft::config {

/// The heads of the attention layers that share their fields. Shapes show only products of those: the sizes
/// `query`, `key` and `qkv`, and at times `head` or `heads`.
class Attention {
public:
    /// Empty when the config does not say enough of that key's heads.
    static std::optional<Attention> of(const ConfigFile &config, const std::string &key,
                                       const std::vector<std::string> &hiddenPaths);

    /// The same for all keys that share the fields.
    const std::string &id() const { return m_heads.front(); }
    /// No field states the model's width, which is then that of the queries.
    bool isWidth() const { return m_hidden.empty(); }
    std::int64_t former(const std::string &size) const;
    void observe(ConfigFile &config, const std::string &size, std::int64_t value, const std::string &witness);
    std::int64_t present(const std::string &size) const;

    /// After the hidden size has followed.
    void follow(ConfigFile &config) const;

private:
    std::optional<std::int64_t> headSize(ConfigFile &config) const;

    std::vector<std::string> m_heads;
    std::vector<std::string> m_keyHeads;
    std::vector<std::string> m_headSize;
    std::vector<std::string> m_hidden;
    std::int64_t m_formerHeads = 0;
    std::int64_t m_formerKeyHeads = 0;
    std::int64_t m_formerHeadSize = 0;
    /// By size, its value and a key that has it.
    std::map<std::string, std::pair<std::int64_t, std::string>> m_seen;
    bool m_isUneven = false;
};

} // namespace tensorgraft::config
