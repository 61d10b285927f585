#include "widgets/convert/command_line.h"

#include "widgets/document/document.h"

#include <QRegularExpression>

namespace tensorgraft {
namespace {

QString shellWord(QString word)
{
    static const QRegularExpression plain(R"(\A[\w/.,:=@%+-]+\z)");
    return plain.match(word).hasMatch() ? word : '\'' + word.replace('\'', R"('\'')") + '\'';
}

} // namespace

QString commandLineFor(const Document &document, const QString &output, const QString &device)
{
    QStringList words{"tensorgraft", "convert", document.path(Side::Source)};
    if (!document.path(Side::Target).isEmpty())
        words << "--target" << document.path(Side::Target);
    if (!document.isBlank())
        words << "--recipe" << (document.savedRecipe().isEmpty() ? "recipe.yaml" : document.savedRecipe());
    else if (document.path(Side::Target).isEmpty())
        words << "--keep-rest";
    if (device != "auto")
        words << "--device" << device;
    words << "-o" << output;
    for (QString &word : words)
        word = shellWord(word);
    return words.join(' ');
}

} // namespace tensorgraft
