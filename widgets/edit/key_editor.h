#pragma once

#include "core/edit/tensor_edits.h"

#include <QAction>

namespace tensorgraft {

class Document;
class KeyDrag;
struct KeyDrop;
class MapView;

/// The commands that rename, move, copy, delete and change the selected tensors. Names can be changed only
/// without a target, which would dictate them.
class KeyEditor : public QObject {
public:
    KeyEditor(Document &document, MapView &map, KeyDrag &drag);

    const QList<QAction *> &actions() const { return m_actions; }
    /// Those worth a place in the tool bar.
    const QList<QAction *> &mainActions() const { return m_mainActions; }

private:
    void rename(bool keepsOriginal);
    void renameInBulk();
    void moveSelection();
    void moveDropped(const KeyDrop &drop);
    void remove();
    void applyOp();
    void appendOp(const QString &title, const std::vector<std::string> &keys, const OpStep &step);
    void change(const QString &title, std::vector<TensorChange> changes);
    void enableActions();
    bool isEditing() const;

    Document &m_document;
    MapView &m_map;
    QList<QAction *> m_actions;
    QList<QAction *> m_mainActions;
    QList<QAction *> m_nameActions;
    QList<QAction *> m_opActions;
    QAction *m_renameInBulk;
    QAction *m_delete;
};

} // namespace tensorgraft
