#include "widgets/convert/command_line.h"

#include "core/base/shell.h"
#include "widgets/document/document.h"

namespace tensorgraft {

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
    std::vector<std::string> plain;
    for (const QString &word : words)
        plain.push_back(word.toStdString());
    return QString::fromStdString(shellCommand(plain));
}

} // namespace tensorgraft
