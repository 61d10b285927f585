#include "widgets/recipe/yaml_editor.h"

#include "widgets/common/theme.h"
#include "widgets/document/document.h"

#include <QFontDatabase>
#include <QPainter>
#include <QRegularExpression>
#include <QScopedValueRollback>
#include <QSyntaxHighlighter>
#include <QTextBlock>

#include <map>

namespace tensorgraft {
namespace {

constexpr int mostMarkedLines = 200;

class YamlHighlighter : public QSyntaxHighlighter {
public:
    using QSyntaxHighlighter::QSyntaxHighlighter;

protected:
    void highlightBlock(const QString &line) override
    {
        static const std::pair<QRegularExpression, Hue> parts[] = {
            {QRegularExpression(R"(\w+(?=:( |$)))"), Hue::Blue},
            {QRegularExpression("<[^<>]+>"), Hue::Purple},
            {QRegularExpression("(^| )#.*"), Hue::Grey}};
        for (const auto &[pattern, hue] : parts) {
            for (const QRegularExpressionMatch &found : pattern.globalMatch(line))
                setFormat(static_cast<int>(found.capturedStart()), static_cast<int>(found.capturedLength()),
                          colorOf(hue));
        }
    }
};

} // namespace

YamlEditor::YamlEditor(Document &document, QWidget *parent)
    : QPlainTextEdit(parent), m_document(document), m_margin(new QWidget(this))
{
    setAccessibleName(tr("Recipe text"));
    QFont mono = QFontDatabase::systemFont(QFontDatabase::FixedFont);
    mono.setPointSizeF(font().pointSizeF());
    setFont(mono);
    setFrameShape(NoFrame);
    setLineWrapMode(NoWrap);
    setUndoRedoEnabled(false);
    setViewportMargins(fontMetrics().horizontalAdvance("0000") + 2, 0, 0, 0);
    m_margin->installEventFilter(this);
    new YamlHighlighter(this->document());

    connect(this, &QPlainTextEdit::updateRequest, m_margin, qOverload<>(&QWidget::update));
    connect(this->document(), &QTextDocument::contentsChange, this, [this] {
        // A hidden editor is out of date, and only recolouring changes it.
        if (m_isFollowing || !isVisible())
            return;
        const QScopedValueRollback following(m_isFollowing, true);
        m_document.typeText(text().toStdString());
    });
    connect(&document, &Document::textChanged, this, &YamlEditor::followDocument);
    connect(&document, &Document::mappingChanged, this, &YamlEditor::markLines);
}

QString YamlEditor::text() const
{
    // toPlainText() would turn no-break spaces, which a key may hold, into plain ones.
    return document()->toRawText().replace(QChar::ParagraphSeparator, '\n');
}

void YamlEditor::followDocument()
{
    if (m_isFollowing || !isVisible())
        return;
    const QScopedValueRollback following(m_isFollowing, true);
    const QString old = text();
    const QString fresh = QString::fromStdString(m_document.text());
    if (old == fresh)
        return;
    // Only what differs is replaced, so that the cursor and the scroll position stay.
    const auto head = std::mismatch(old.begin(), old.end(), fresh.begin(), fresh.end()).first - old.begin();
    const auto tail =
        std::mismatch(old.rbegin(), old.rend() - head, fresh.rbegin(), fresh.rend() - head).first -
        old.rbegin();
    QTextCursor cursor(document());
    cursor.setPosition(static_cast<int>(head));
    cursor.setPosition(static_cast<int>(old.size() - tail), QTextCursor::KeepAnchor);
    cursor.insertText(fresh.mid(head, fresh.size() - head - tail));
    if (old.isEmpty())
        moveCursor(QTextCursor::Start);
}

void YamlEditor::markLines()
{
    std::map<int, Hue> hues;
    if (m_document.fault()) {
        hues.emplace(m_document.fault()->line, Hue::Red);
    } else if (m_document.mapping()) {
        for (const Diagnostic &diagnostic : m_document.mapping()->diagnostics) {
            if (diagnostic.line > 0 && diagnostic.severity != Diagnostic::Severity::Note &&
                hues.size() < mostMarkedLines)
                hues.emplace(diagnostic.line,
                             diagnostic.severity == Diagnostic::Severity::Problem ? Hue::Red : Hue::Amber);
        }
    }
    QList<QTextEdit::ExtraSelection> marks;
    for (const auto &[line, hue] : hues) {
        if (line <= 0)
            continue;
        QTextEdit::ExtraSelection mark{
            QTextCursor(document()->findBlockByNumber(std::min(line, blockCount()) - 1))};
        mark.format.setBackground(withAlpha(colorOf(hue), 45));
        mark.format.setProperty(QTextFormat::FullWidthSelection, true);
        marks << mark;
    }
    setExtraSelections(marks);
}

void YamlEditor::goToLine(int line)
{
    setTextCursor(QTextCursor(document()->findBlockByNumber(std::clamp(line, 1, blockCount()) - 1)));
    centerCursor();
    setFocus();
}

bool YamlEditor::event(QEvent *event)
{
    if (event->type() == QEvent::ShortcutOverride) {
        const auto *key = static_cast<QKeyEvent *>(event);
        if (key->matches(QKeySequence::Undo) || key->matches(QKeySequence::Redo))
            return false;
    }
    const bool handled = QPlainTextEdit::event(event);
    if (event->type() == QEvent::Show) {
        followDocument();
        markLines();
    } else if (event->type() == QEvent::Resize) {
        m_margin->setGeometry(0, 0, viewportMargins().left(), height());
    } else if (auto *highlighter = event->type() == QEvent::PaletteChange
                                       ? document()->findChild<QSyntaxHighlighter *>()
                                       : nullptr) {
        const QScopedValueRollback following(m_isFollowing, true);
        highlighter->rehighlight();
    }
    return handled;
}

bool YamlEditor::eventFilter(QObject *watched, QEvent *event)
{
    if (watched != m_margin || event->type() != QEvent::Paint)
        return QPlainTextEdit::eventFilter(watched, event);
    paintMargin();
    return true;
}

void YamlEditor::paintMargin()
{
    QPainter painter(m_margin);
    painter.fillRect(m_margin->rect(), palette().alternateBase());
    painter.setPen(palette().placeholderText().color());
    for (QTextBlock block = firstVisibleBlock(); block.isValid(); block = block.next()) {
        const QRectF line = blockBoundingGeometry(block).translated(contentOffset());
        if (line.top() > height())
            break;
        painter.drawText(QRectF(0, line.top(), m_margin->width() - 3, line.height()), Qt::AlignRight,
                         QString::number(block.blockNumber() + 1));
    }
}

void YamlEditor::keyPressEvent(QKeyEvent *event)
{
    if (event->key() == Qt::Key_Tab) {
        // YAML forbids tabs.
        insertPlainText("  ");
    } else if (event->key() == Qt::Key_Return || event->key() == Qt::Key_Enter) {
        static const QRegularExpression indentation("^ *(- )?");
        const QString before = textCursor().block().text().left(textCursor().positionInBlock());
        insertPlainText('\n' + QString(indentation.match(before).capturedLength(), ' '));
        ensureCursorVisible();
    } else {
        QPlainTextEdit::keyPressEvent(event);
    }
}

} // namespace tensorgraft
