#include "widgets/common/plain_text.h"

#include "core/base/text.h"

#include <QLabel>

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

QLabel *plainLabel(const QString &text, QWidget *parent)
{
    auto *label = new QLabel(parent);
    label->setTextFormat(Qt::PlainText);
    label->setText(text);
    return label;
}

} // namespace tensorgraft
