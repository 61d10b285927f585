#include "widgets/common/manual_window.h"

#include "widgets/common/actions.h"
#include "widgets/common/theme.h"

#include <QBoxLayout>
#include <QDesktopServices>
#include <QDir>
#include <QLineEdit>
#include <QListWidget>
#include <QRegularExpression>
#include <QScreen>
#include <QScrollBar>
#include <QTextBlock>
#include <QTextBrowser>
#include <QTextTable>
#include <QToolButton>

namespace tensorgraft {
namespace {

const char *const top = ":/manual/";

QString contentOf(const QString &path)
{
    QFile file(top + path);
    return file.open(QIODevice::ReadOnly) ? QString::fromUtf8(file.readAll()) : QString();
}

/// In the order in which the README names them.
QStringList pagePaths()
{
    QStringList paths;
    for (const QString &name : QDir(QString(top) + "docs").entryList({"*.md"}))
        paths << "docs/" + name;
    const QString readme = contentOf("README.md");
    std::ranges::stable_sort(paths, {}, [&](const QString &path) {
        return static_cast<std::size_t>(readme.lastIndexOf(path + ')'));
    });
    return QStringList{"README.md"} + paths;
}

/// As a link names a heading.
QString anchorOf(const QString &heading)
{
    static const QRegularExpression unwanted("[^\\w\\- ]");
    return heading.toLower().remove(unwanted).replace(' ', '-');
}

/// Scales the pictures to its width.
class PageView : public QTextBrowser {
public:
    QVariant loadResource(int type, const QUrl &name) override
    {
        if (type != QTextDocument::ImageResource)
            return {};
        QImage image(':' + name.path());
        const int room = qRound((viewport()->width() - 80) * devicePixelRatioF());
        if (image.width() > room)
            image = image.scaledToWidth(room, Qt::SmoothTransformation);
        image.setDevicePixelRatio(devicePixelRatioF());
        return image;
    }
};

} // namespace

ManualWindow::ManualWindow(QWidget *parent)
    : QDialog(parent), m_contents(new QListWidget), m_text(new PageView), m_search(new QLineEdit),
      m_back(makeAction(
          this, tr("Back"), QKeySequence::Back,
          [this] {
              const auto [page, scrolled] = m_history.back();
              m_history.pop_back();
              m_page.clear();
              follow(page);
              m_text->verticalScrollBar()->setValue(scrolled);
          },
          "undo"))
{
    setWindowTitle(tr("Tensorgraft Manual"));
    resize(QSize(1100, 800).boundedTo(screen()->availableSize() * 0.9));
    m_contents->setAccessibleName(tr("Pages"));
    m_contents->setFixedWidth(fontMetrics().averageCharWidth() * 34);
    m_contents->setHorizontalScrollBarPolicy(Qt::ScrollBarAlwaysOff);
    m_contents->setSpacing(2);
    for (const QString &path : pagePaths()) {
        auto *item = new QListWidgetItem(
            contentOf(path).section('\n', 0, 0).remove('#').remove('`').trimmed(), m_contents);
        item->setData(Qt::UserRole, path);
    }
    m_text->setAccessibleName(tr("Manual"));
    m_text->setOpenLinks(false);
    m_text->document()->setDocumentMargin(24);
    m_search->setAccessibleName(tr("Find on this page"));
    m_search->setPlaceholderText(tr("Find on this page"));
    m_search->addAction(themedIcon("search"), QLineEdit::LeadingPosition);
    addActions({m_back, makeAction(this, tr("Find"), QKeySequence::Find, [this] { m_search->setFocus(); })});

    auto *tools = new QHBoxLayout;
    tools->addWidget(buttonFor(m_back));
    tools->addWidget(m_search);
    auto *side = new QVBoxLayout;
    side->addLayout(tools);
    side->addWidget(m_contents);
    auto *layout = new QHBoxLayout(this);
    layout->addLayout(side);
    layout->addWidget(m_text, 1);

    connect(m_text, &QTextBrowser::anchorClicked, this,
            [this](const QUrl &link) { follow(m_page.resolved(link)); });
    connect(m_contents, &QListWidget::currentItemChanged, this, [this](const QListWidgetItem *item) {
        if (item)
            showPage(item->data(Qt::UserRole).toString());
    });
    connect(m_search, &QLineEdit::returnPressed, this, &ManualWindow::findNext);
}

void ManualWindow::showPage(const QString &path)
{
    follow(QUrl("qrc:/manual/" + path));
}

void ManualWindow::follow(const QUrl &link)
{
    if (link.scheme() != "qrc") {
        QDesktopServices::openUrl(link);
        return;
    }
    const QString path = link.path().section('/', 2);
    if (!m_page.isEmpty())
        m_history.emplace_back(m_page, m_text->verticalScrollBar()->value());
    const QString text = contentOf(path);
    const QUrl page = link.adjusted(QUrl::RemoveFragment);
    m_text->document()->setBaseUrl(page);
    showText(text.isEmpty() ? tr("`%1` is among the project's files, and no page of the manual.").arg(path)
             : path.endsWith(".md") ? text
                                    : "````\n" + text + "````");
    m_page = page;
    scrollTo(link.fragment());
    const QSignalBlocker quiet(m_contents);
    const QModelIndexList listed =
        m_contents->model()->match(m_contents->model()->index(0, 0), Qt::UserRole, path, 1, Qt::MatchExactly);
    m_contents->setCurrentRow(listed.isEmpty() ? -1 : listed.front().row());
}

void ManualWindow::showText(const QString &text)
{
    m_text->setFocus();
    show();
    raise();
    activateWindow();
    m_page.clear();
    m_contents->setCurrentRow(-1);
    m_back->setEnabled(!m_history.empty());
    // Placeholders such as <r> are text.
    m_text->document()->setMarkdown(text,
                                    QTextDocument::MarkdownFeatures(QTextDocument::MarkdownDialectGitHub) |
                                        QTextDocument::MarkdownNoHTML);
    polish();
    m_text->moveCursor(QTextCursor::Start);
}

/// Qt's Markdown has no room around headings or in tables, and does not break long lines of code.
void ManualWindow::polish()
{
    QTextDocument &document = *m_text->document();
    QTextCursor all(&document);
    all.beginEditBlock();
    for (QTextBlock block = document.begin(); block.isValid(); block = block.next()) {
        QTextBlockFormat format = block.blockFormat();
        if (format.headingLevel() > 0) {
            format.setTopMargin(block == document.begin() ? 0 : 20);
            format.setBottomMargin(6);
        } else if (format.hasProperty(QTextFormat::BlockCodeLanguage)) {
            format.setBackground(withAlpha(palette().text().color(), 16));
            format.setNonBreakableLines(false);
        } else {
            continue;
        }
        QTextCursor(block).setBlockFormat(format);
    }
    for (QTextFrame *frame : document.rootFrame()->childFrames()) {
        if (auto *table = qobject_cast<QTextTable *>(frame)) {
            QTextTableFormat format = table->format();
            format.setCellPadding(4);
            format.setCellSpacing(0);
            format.setBorderCollapse(true);
            format.setBorder(1);
            format.setBorderBrush(palette().mid());
            format.setBorderStyle(QTextFrameFormat::BorderStyle_Solid);
            format.setTopMargin(8);
            format.setBottomMargin(8);
            table->setFormat(format);
        }
    }
    all.endEditBlock();
}

void ManualWindow::scrollTo(const QString &heading)
{
    QTextDocument &document = *m_text->document();
    for (QTextBlock block = document.begin(); block.isValid() && !heading.isEmpty(); block = block.next()) {
        if (block.blockFormat().headingLevel() == 0 || anchorOf(block.text()) != heading)
            continue;
        // From the end, which lays the whole page out, so that the heading comes to the top.
        m_text->moveCursor(QTextCursor::End);
        m_text->setTextCursor(QTextCursor(block));
        return;
    }
}

void ManualWindow::findNext()
{
    if (m_text->find(m_search->text()))
        return;
    const QTextCursor first = m_text->document()->find(m_search->text());
    if (!first.isNull())
        m_text->setTextCursor(first);
}

} // namespace tensorgraft
