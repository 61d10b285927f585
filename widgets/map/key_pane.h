#pragma once

#include <QWidget>

class QComboBox;
class QLabel;

namespace tensorgraft {

class Document;
class KeyView;
enum class Side : std::uint8_t;

/// A tree of keys under its file's name and root, with an overview of its problems in the scroll bar.
class KeyPane : public QWidget {
public:
    KeyPane(Document &document, Side side, QAction *open, QWidget *parent = nullptr);

    KeyView &view() const { return *m_view; }
    /// For the output as the only tree: it bears the source's name and root, and has columns of sizes.
    void setAlone(bool isAlone);

private:
    void showFile();
    void chooseRoot(const QString &root);

    Document &m_document;
    /// Of the file that the title names.
    Side m_side;
    KeyView *m_view;
    QLabel *m_role;
    QLabel *m_file;
    QLabel *m_rootLabel;
    QComboBox *m_root;
};

} // namespace tensorgraft
