#pragma once

#include <QPlainTextEdit>

namespace tensorgraft {

class Document;

/// The recipe's text, with line numbers and with faults marked in place. It has no undo history of its own.
class YamlEditor : public QPlainTextEdit {
public:
    explicit YamlEditor(Document &document, QWidget *parent = nullptr);

    /// From 1.
    void goToLine(int line);

protected:
    bool event(QEvent *event) override;
    bool eventFilter(QObject *watched, QEvent *event) override;
    void keyPressEvent(QKeyEvent *event) override;

private:
    void followDocument();
    void markLines();
    void paintMargin();
    QString text() const;

    Document &m_document;
    QWidget *m_margin;
    bool m_isFollowing = false;
};

} // namespace tensorgraft
