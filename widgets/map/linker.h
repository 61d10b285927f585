#pragma once

#include "core/edit/link_edits.h"
#include "widgets/jobs/job_runner.h"
#include "widgets/map/part_orderer.h"

#include <QAction>

namespace tensorgraft {

class Document;
class KeyDrag;
struct KeyDrop;
class MapView;

/// Turns drops, and their equivalents in the menus, into edits of the recipe, and reports on them.
class Linker : public QObject {
public:
    Linker(Document &document, MapView &map, KeyDrag &drag);

    void link(const LinkRequest &request);

    QList<QAction *> actions() const
    {
        return {m_link, m_linkOnly, m_orderer->action(), m_unlink, m_ignore, m_keep, m_initialise};
    }
    QAction *linkAction() const { return m_link; }
    QAction *ignoreAction() const { return m_ignore; }
    QAction *keepAction() const { return m_keep; }
    QAction *initialiseAction() const { return m_initialise; }

private:
    void preview(const KeyDrop &drop);
    void report(const LinkRequest &request, const LinkResult &result);
    void ask(const LinkRequest &request, const LinkResult &result);
    void linkSelection(LinkScope scope);
    void unlink();
    void ignore();
    void fill(Rule::Kind kind);
    void enableActions();
    bool hasTarget() const;

    Document &m_document;
    MapView &m_map;
    KeyDrag &m_drag;
    PartOrderer *m_orderer;
    QAction *m_link;
    QAction *m_linkOnly;
    QAction *m_unlink;
    QAction *m_ignore;
    QAction *m_keep;
    QAction *m_initialise;
    JobRunner m_previews;
};

} // namespace tensorgraft
