#include "core/formats/loss_list.h"

#include "core/base/error.h"
#include "core/base/text.h"
#include "core/formats/hidden_weights.h"

#include <fmt/core.h>

namespace tensorgraft {

void LossList::unsupported(const std::string &key, const std::string &cause)
{
    add({Diagnostic::Severity::Problem, "unsupported"}, key, cause);
}

void LossList::leftOut(const std::string &key, const std::string &cause)
{
    add({Diagnostic::Severity::Warning, "left_out"}, key, cause);
}

void LossList::leftOut(const std::string &key, const Node &leaf, const std::string &cause)
{
    if (!mayHoldWeights(leaf)) {
        leftOut(key, cause);
        return;
    }
    weightsLeftOut(key,
                   fmt::format("weights stored as {} cannot be decoded, and are left out; save them again as "
                               "plain tensors, or drop them with a rule",
                               printable(leaf.tensor ? leaf.tensor->storedAs() : leaf.typeName)));
}

void LossList::weightsLeftOut(const std::string &key, const std::string &cause)
{
    add({Diagnostic::Severity::Problem, "left_out"}, key, cause);
}

void LossList::changed(const std::string &key, const std::string &cause)
{
    add({Diagnostic::Severity::Warning, "changed"}, key, cause);
}

void LossList::untied(const std::string &key, const std::string &cause)
{
    add({Diagnostic::Severity::Note, "untied"}, key, cause);
}

void LossList::add(const Loss &loss, const std::string &key, const std::string &cause)
{
    m_byCause.try_emplace(cause, loss).first->second.keys.push_back("'" + printable(key) + "'");
}

Diagnostics LossList::diagnostics() const
{
    Diagnostics all;
    for (const auto &[cause, loss] : m_byCause)
        all.push_back({loss.severity, loss.kind, cause + ": " + listSome(loss.keys)});
    return all;
}

void LossList::requireWritable() const
{
    for (const Diagnostic &diagnostic : diagnostics()) {
        if (diagnostic.kind == "unsupported")
            throw Error(diagnostic.message);
    }
}

} // namespace tensorgraft
