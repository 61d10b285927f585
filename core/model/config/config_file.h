#pragma once

#include "core/base/diagnostic.h"
#include "core/base/value.h"

#include <map>
#include <set>

namespace tensorgraft::config {

/// A JSON file that is being mended: what it said, what the recipe patches, and what the tensors need.
/// Paths are dotted.
class ConfigFile {
public:
    /// Throws Error for text that is no JSON map.
    ConfigFile(std::string name, std::string text, Diagnostics &diagnostics);

    const std::string &name() const { return m_name; }
    const Value &original() const { return m_original; }
    /// Null when it is absent.
    const Value *before(const std::string &path) const;
    std::optional<std::int64_t> integerBefore(const std::string &path) const;
    /// As it will be written; a null value when it is absent.
    Value after(const std::string &path) const;

    /// From `output.config`, before anything else. A map merges with one that is there, and null removes,
    /// unless the path ends in a dot: then null is written.
    void patch(const std::string &path, const Value &value);
    /// Whether the patch writes null there. A library then takes no default.
    bool isSetToNull(const std::string &path) const;
    /// As after(), for a flag: a null that is written counts as false.
    Value flagAfter(const std::string &path) const { return isSetToNull(path) ? Value(false) : after(path); }
    /// Whether the patch names that field, one inside it, or one that holds it.
    bool isPatched(const std::string &path) const;
    const std::vector<std::string> &patchedPaths() const { return m_patchedPaths; }

    /// The field must have this value, for the tensors that `witness` names. Another value, from the patch or
    /// for other tensors, is a problem. An absent field stays so while the value is `implied`.
    void require(const std::string &path, const Value &value, const std::string &witness,
                 const Value &implied = {});
    bool isRequired(const std::string &path) const { return m_claims.contains(path); }
    /// Sets a field that the patch does not, unless what holds it is removed; null removes it.
    void follow(const std::string &path, const Value &value);
    /// The same message counts once.
    void problem(const std::string &message);
    bool hasProblems() const { return !m_problems.empty(); }

    /// Notes each change. Empty when there is none.
    std::optional<std::string> rewritten() const;

private:
    struct Claim {
        Value value;
        std::string witness;
        bool isContested = false;
    };

    bool isInRemoved(const std::string &path) const;

    std::string m_name;
    Diagnostics &m_diagnostics;
    Value m_original;
    /// With the patch.
    std::string m_text;
    std::optional<Value> m_patched;
    std::vector<std::string> m_patchedPaths;
    std::map<std::string, Claim> m_claims;
    std::map<std::string, Value> m_edits;
    std::set<std::string> m_problems;
};

} // namespace tensorgraft::config
