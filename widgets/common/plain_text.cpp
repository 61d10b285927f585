#include "widgets/common/plain_text.h"

#include "core/base/text.h"

#include <QLabel>
#include <QLocale>

namespace tensorgraft {

QString displayText(std::string_view text)
{
    return QString::fromStdString(printable(text));
}

QString plainToolTip(const QString &text)
{
    return text.isEmpty() ? text : "<p style='white-space:pre-wrap'>" + text.toHtmlEscaped() + "</p>";
}

QString withoutMnemonics(QString text)
{
    return text.replace('&', "&&");
}

QString countOf(qint64 count, const QString &noun)
{
    return QLocale(QLocale::English).toString(count) + ' ' + noun + (count == 1 ? "" : "s");
}

QLabel *plainLabel(const QString &text, QWidget *parent)
{
    auto *label = new QLabel(parent);
    label->setTextFormat(Qt::PlainText);
    label->setText(text);
    return label;
}

QLabel *boldLabel(const QString &text)
{
    QLabel *label = plainLabel(text);
    QFont bold = label->font();
    bold.setBold(true);
    label->setFont(bold);
    return label;
}

QLabel *faintLabel(const QString &text)
{
    QLabel *label = plainLabel(text);
    label->setForegroundRole(QPalette::PlaceholderText);
    return label;
}

QLabel *hintLabel(const QString &text)
{
    QLabel *label = plainLabel(text);
    label->setAlignment(Qt::AlignCenter);
    label->setEnabled(false);
    return label;
}

} // namespace tensorgraft
