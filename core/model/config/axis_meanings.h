#pragma once

#include "core/model/config/attention.h"
#include "core/model/config/mending.h"

namespace tensorgraft::config {

/// A size of resources/configs that an axis of a tensor may have, by the tensor's name.
struct Meaning {
    const Value *entry = nullptr;
    /// It is the size of the layer's output, which comes first, and not of its input.
    bool isRows = true;
    /// By the value that they had.
    std::map<std::int64_t, std::vector<std::string>> paths;
    /// For the sizes that follow from the heads.
    Attention *attention = nullptr;
    /// The field is absent or null, and so has this multiple of `basis`, or without that the tensor's size.
    bool isImplied = false;
    std::string basis;
    std::int64_t multiple = 1;

    const std::string &size() const { return entry->at("size").asText(); }
};

/// The entry of `sizes` with that name.
const Value &sizeEntry(const char *size);

/// The axis of a tensor with that name that counts tokens, if it has one.
std::optional<std::size_t> vocabularyAxis(const std::string &name, std::size_t rank);

/// Finds meanings, once for each form of key.
class Meanings {
public:
    explicit Meanings(const ConfigFile &config) : m_config(config) {}

    /// In the order in which they are to be tried.
    const std::vector<Meaning> &of(const Weight &weight);
    const std::map<std::string, Attention> &attentions() const { return m_attentions; }

private:
    void addFields(Meaning &meaning, const Weight &weight);

    const ConfigFile &m_config;
    std::unordered_map<std::string, std::vector<Meaning>> m_byForm;
    std::map<std::string, Attention> m_attentions;
};

} // namespace tensorgraft::config
