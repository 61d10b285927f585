#pragma once

#include "core/edit/link_edits.h"
#include "widgets/common/message_bar.h"
#include "widgets/document/mapped_plan.h"
#include "widgets/jobs/job_runner.h"

class QAction;

namespace tensorgraft {

class Document;
class MapView;

/// Shows the order of the parts of a join or a split, and lets the user change it: that of the selected rows
/// before they are linked, and that of their rule afterwards.
class PartOrderer : public QObject {
public:
    PartOrderer(Document &document, MapView &map);

    QAction *action() const { return m_action; }
    /// The request, with what the order of the selection of its parts means.
    LinkRequest withOrder(LinkRequest request) const;
    /// What to offer once a link has filled that key.
    std::vector<Message::Choice> choicesFor(const std::string &targetKey, bool isInDoubt);

private:
    void followSelection();
    /// Whether the active tree's selection is of several rows that are not linked yet.
    bool hasLooseParts() const;
    /// The rule with parts that makes that output, or -1.
    int ruleWithParts(const PlannedTensor *output) const;
    void askAboutSelection();
    void askAboutRule(int rule);
    void reorder(int rule, const Permutation &order);

    Document &m_document;
    MapView &m_map;
    QAction *m_action;
    JobRunner m_runner;
};

/// " In order: query, key, value."; empty for a link without parts.
QString describeOrder(const LinkRequest &request, const Permutation &order);

} // namespace tensorgraft
