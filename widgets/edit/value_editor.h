#pragma once

#include <QAction>

namespace tensorgraft {

class Document;
class MapView;

/// The commands that set plain values and metadata in the output.
class ValueEditor : public QObject {
public:
    ValueEditor(Document &document, MapView &map);

    QList<QAction *> actions() const { return {m_edit, m_addMetadata}; }

private:
    /// The row of the right tree that the current row is or leads to, if it is a value; otherwise -1.
    int currentValue() const;
    void editCurrent();
    void askForMetadata(const std::string &name, const std::string &old);

    Document &m_document;
    MapView &m_map;
    QAction *m_edit;
    QAction *m_addMetadata;
};

} // namespace tensorgraft
