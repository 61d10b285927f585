#include "core/model/config/attention.h"

#include "core/model/config/known.h"
#include "core/model/config/sections.h"

#include <fmt/core.h>

namespace tensorgraft::config {
namespace {

std::int64_t statedIn(const ConfigFile &config, const std::vector<std::string> &paths, std::int64_t otherwise)
{
    return paths.empty() ? otherwise : config.integerBefore(paths[0]).value_or(0);
}

/// Zero when the patch does not set it.
std::int64_t patchedIn(const ConfigFile &config, const std::vector<std::string> &paths)
{
    for (const std::string &path : paths) {
        if (const Value value = config.after(path); config.isPatched(path) && value.isInteger())
            return std::clamp<std::int64_t>(value.asInteger(), 0, INT32_MAX);
    }
    return 0;
}

/// The fields that there are, or else the one that could be added.
std::vector<std::string> orAdded(const std::vector<std::string> &paths, const std::string &beside,
                                 const char *entry)
{
    return !paths.empty() ? paths
                          : std::vector{sectionOf(beside) + known("attention").at(entry).at("adds").asText()};
}

} // namespace

std::optional<Attention> Attention::of(const ConfigFile &config, const std::string &key,
                                       const std::vector<std::string> &hiddenPaths)
{
    Attention found;
    found.m_heads = fieldsFor(config, known("attention").at("heads"), key);
    found.m_keyHeads = fieldsFor(config, known("attention").at("key_heads"), key);
    found.m_headSize = fieldsFor(config, known("attention").at("head"), key);
    found.m_hidden = hiddenPaths;
    found.m_formerHeads = statedIn(config, found.m_heads, 0);
    if (found.m_formerHeads == 0)
        return std::nullopt;
    std::erase_if(found.m_heads,
                  [&](const auto &path) { return config.integerBefore(path) != found.m_formerHeads; });
    found.m_formerKeyHeads = statedIn(config, found.m_keyHeads, found.m_formerHeads);
    found.m_formerHeadSize =
        statedIn(config, found.m_headSize, statedIn(config, hiddenPaths, 0) / found.m_formerHeads);
    constexpr std::int64_t most = 1 << 20;
    const auto [least, largest] =
        std::minmax({found.m_formerHeads, found.m_formerKeyHeads, found.m_formerHeadSize});
    return least > 0 && largest < most ? std::optional(found) : std::nullopt;
}

std::int64_t Attention::former(const std::string &size) const
{
    return size == "head"    ? m_formerHeadSize
           : size == "heads" ? m_formerHeads
           : size == "query" ? m_formerHeadSize * m_formerHeads
           : size == "key"   ? m_formerHeadSize * m_formerKeyHeads
                             : former("query") + 2 * former("key");
}

void Attention::observe(ConfigFile &config, const std::string &size, std::int64_t value,
                        const std::string &witness)
{
    const auto &[first, firstWitness] = m_seen.try_emplace(size, value, witness).first->second;
    if (first == value || m_isUneven)
        return;
    m_isUneven = true;
    const std::string &path = size == "key" && !m_keyHeads.empty() ? m_keyHeads[0] : m_heads[0];
    if (!config.after(path).isList())
        config.problem(
            fmt::format("{} cannot describe both {}, with a size of {}, and {}, with {}; change those alike",
                        path, firstWitness, first, witness, value));
}

std::int64_t Attention::present(const std::string &size) const
{
    if (m_seen.contains(size))
        return m_seen.at(size).first;
    if (!m_seen.contains("qkv") || (size != "query" && size != "key"))
        return former(size);
    const std::int64_t fused = m_seen.at("qkv").first;
    return size == "key"                                                ? (fused - present("query")) / 2
           : fused / 3 * 3 == fused && former("key") == former("query") ? fused / 3
                                                                        : former("query");
}

std::optional<std::int64_t> Attention::headSize(ConfigFile &config) const
{
    const std::int64_t query = present("query");
    const std::int64_t key = present("key");
    const bool isQueryNew = query != former("query");
    const bool isKeyNew = key != former("key");
    if (m_seen.contains("head"))
        return present("head");
    if (const std::int64_t size = patchedIn(config, orAdded(m_headSize, id(), "head")))
        return size;
    if (m_seen.contains("heads"))
        return query / std::max<std::int64_t>(present("heads"), 1);
    if (const std::int64_t heads = patchedIn(config, m_heads);
        heads > 0 && (isQueryNew || m_headSize.empty()))
        return query / heads;
    if (const std::int64_t heads = patchedIn(config, m_keyHeads); heads > 0 && isKeyNew)
        return key / heads;

    const bool mayKeepSize = query % m_formerHeadSize == 0 && key % m_formerHeadSize == 0;
    const bool mayKeepCount = query % m_formerHeads == 0 && key == query / m_formerHeads * m_formerKeyHeads;
    if (!isQueryNew || !mayKeepCount)
        return m_formerHeadSize;
    if (!mayKeepSize)
        return query / m_formerHeads;
    config.problem(fmt::format("{} is in doubt: {} may now have {} heads of size {}, or still {} of size {}; "
                               "state it with output.config",
                               id(), m_seen.begin()->second.second, query / m_formerHeadSize,
                               m_formerHeadSize, m_formerHeads, query / m_formerHeads));
    return std::nullopt;
}

void Attention::follow(ConfigFile &config) const
{
    const bool showsKeys = m_seen.contains("key") || m_seen.contains("qkv");
    if (m_isUneven || !showsKeys || !(m_seen.contains("query") || m_seen.contains("qkv")))
        return;
    const std::optional<std::int64_t> size = headSize(config);
    if (!size)
        return;
    const std::string &witness = (m_seen.contains("query") ? m_seen.at("query") : m_seen.at("qkv")).second;
    const std::int64_t query = present("query");
    const std::int64_t key = present("key");
    if (*size <= 0 || key <= 0 || query % *size != 0 || key % *size != 0 || query % key != 0 ||
        (m_seen.contains("qkv") && present("qkv") != query + 2 * key)) {
        config.problem(
            fmt::format("{} cannot describe {}: queries of size {} and keys of size {} make no whole "
                        "groups of heads of size {}",
                        id(), witness, query, key, *size));
        return;
    }
    for (const std::string &path : m_heads)
        config.require(path, query / *size, witness);

    const std::string type = typeOf(config, {sectionOf(id()), ""});
    const bool readsBoth = matchesOneOf(listIn(known("attention"), "types_that_read_both"), type);
    const auto require = [&](const std::vector<std::string> &paths, const char *entry, std::int64_t value,
                             std::int64_t implied, const char *cause) {
        for (const std::string &path : orAdded(paths, id(), entry)) {
            if (paths.empty() && value != implied && !readsBoth && !config.isPatched(path))
                config.problem(fmt::format("{} cannot describe {}, {}, since the config has no {}", id(),
                                           witness, cause, path));
            else
                config.require(path, value, witness, paths.empty() ? Value(implied) : Value());
        }
    };
    require(m_keyHeads, "key_heads", key / *size, query / *size, "which has more heads than its keys have");
    const Value hidden = isWidth() ? Value() : config.after(m_hidden[0]);
    require(m_headSize, "head", *size, hidden.isInteger() ? hidden.asInteger() / (query / *size) : *size,
            "whose heads no longer fill the hidden size");
}

} // namespace tensorgraft::config
