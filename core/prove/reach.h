#pragma once

#include "core/prove/trace/models.h"

#include <set>

namespace tensorgraft::proving {

/// Which of a model's weights had a part in values that were compared, over several passes.
class Reach {
public:
    explicit Reach(const Side &side);

    /// For the next pass; it holds while this object does.
    Watcher watcher();
    /// After that pass: these values of it agreed with the teacher's.
    void confirm(const std::vector<ValueId> &values);

    std::set<std::string> reached() const;
    /// Whether further inputs could reach more.
    bool hasIdleExperts() const { return !idleExperts().empty(); }

private:
    bool isHeard(ValueId value) const { return !m_isSilent[m_side.flow.origin(value)]; }
    std::vector<ValueId> inputsThatMatter(NodeId id) const;
    std::set<std::string> idleExperts() const;

    const Side &m_side;
    /// In this pass: empty, or zero throughout.
    std::vector<bool> m_isSilent;
    std::vector<bool> m_isAllTrue;
    /// By the node that routes, in any pass.
    std::map<NodeId, std::set<std::int64_t>> m_choices;
    std::set<std::string> m_reached;
};

} // namespace tensorgraft::proving
