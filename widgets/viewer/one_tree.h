#pragma once

#include <QObject>

class QAction;

namespace tensorgraft {

class Document;
class MapView;

/// Shows a file that is open by itself as one tree: the output. The original comes back beside it on request,
/// and whenever something points at a key that only it has.
class OneTree : public QObject {
public:
    OneTree(Document &document, MapView &map);

    QAction *originalAction() const { return m_original; }

private:
    void arrange();

    Document &m_document;
    MapView &m_map;
    QAction *m_original;
    bool m_isAlone = false;
};

} // namespace tensorgraft
