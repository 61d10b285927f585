#pragma once

#include <QDialog>
#include <QUrl>

class QLineEdit;
class QListWidget;
class QTextBrowser;

namespace tensorgraft {

/// Shows the manual, which the program carries under `:/manual`, so that it does not depend on what a package
/// installs or on a browser.
class ManualWindow : public QDialog {
    Q_OBJECT

public:
    explicit ManualWindow(QWidget *parent);

    /// By its path in the project, which may end in `#heading`.
    void showPage(const QString &path);
    /// Markdown that is no page.
    void showText(const QString &text);

private:
    void follow(const QUrl &link);
    void polish();
    void scrollTo(const QString &heading);
    void findNext();

    QListWidget *m_contents;
    QTextBrowser *m_text;
    QLineEdit *m_search;
    QAction *m_back;
    QUrl m_page;
    /// Each with its scroll position.
    std::vector<std::pair<QUrl, int>> m_history;
};

} // namespace tensorgraft
