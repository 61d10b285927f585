#pragma once

#include "widgets/common/message_bar.h"
#include "widgets/document/mapped_plan.h"
#include "widgets/jobs/job_runner.h"

namespace tensorgraft {

class AutoMatcher;
class Document;
class Linker;
class MapView;
struct LinkEvidence;

/// Says below the trees what becomes of the current row, or what is wrong with it, and offers the fix.
class RowExplainer : public QObject {
    Q_OBJECT

public:
    RowExplainer(Document &document, MapView &map, Linker &linker, AutoMatcher &matcher);

    /// May be null.
    void setEvidence(std::shared_ptr<const LinkEvidence> evidence);

private:
    void explain();
    void addEvidence(Message &message) const;
    Message explainGroup(int id) const;
    Message explainLeaf(const KeyNode &node, Status status) const;
    Message explainSuggestion(const KeyNode &node) const;
    Message explainMismatch(const KeyNode &node) const;
    void lookForFix(const PlannedTensor &planned, const Message &message);

    Document &m_document;
    MapView &m_map;
    Linker &m_linker;
    AutoMatcher &m_matcher;
    std::shared_ptr<const LinkEvidence> m_evidence;
    JobRunner m_fixes;
};

} // namespace tensorgraft
