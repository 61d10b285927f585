#pragma once

#include "core/base/diagnostic.h"

#include <map>

namespace tensorgraft {

struct Node;

/// Gathers what an output cannot hold, with one diagnostic for all the keys that share a cause.
/// Each `cause` is a sentence without its full stop; the keys follow it.
class LossList {
public:
    void unsupported(const std::string &key, const std::string &cause);
    /// For what is no weight, such as an attribute.
    void leftOut(const std::string &key, const std::string &cause);
    /// A problem if the leaf may hold weights.
    void leftOut(const std::string &key, const Node &leaf, const std::string &cause);
    void weightsLeftOut(const std::string &key, const std::string &cause);
    void changed(const std::string &key, const std::string &cause);
    void untied(const std::string &key, const std::string &cause);

    Diagnostics diagnostics() const;
    /// Throws Error with the first problem that leaves no way to write the file, if there is one.
    void requireWritable() const;

private:
    struct Loss {
        Diagnostic::Severity severity = Diagnostic::Severity::Problem;
        std::string kind;
        std::vector<std::string> keys;
    };

    void add(const Loss &loss, const std::string &key, const std::string &cause);

    std::map<std::string, Loss> m_byCause;
};

} // namespace tensorgraft
