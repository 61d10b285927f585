#include "widgets/convert/command_line.h"

#include "core/base/shell.h"
#include "widgets/common/plain_text.h"
#include "widgets/document/document.h"

#include <QAction>
#include <QClipboard>
#include <QGuiApplication>

namespace tensorgraft {

QString commandLineFor(const Document &document, const QString &output)
{
    QStringList words{"tensorgraft", "convert", document.path(Side::Source)};
    if (!document.path(Side::Target).isEmpty())
        words << "--target" << document.path(Side::Target);
    if (!document.isBlank())
        words << "--recipe" << (document.savedRecipe().isEmpty() ? "recipe.yaml" : document.savedRecipe());
    else if (document.path(Side::Target).isEmpty())
        words << "--keep-rest";
    if (document.device() != "auto")
        words << "--device" << QString::fromStdString(document.device());
    words << "-o" << output;
    std::vector<std::string> plain;
    for (const QString &word : words)
        plain.push_back(word.toStdString());
    return QString::fromStdString(shellCommand(plain));
}

Message copyCommandLine(const Document &document, const QString &output, QAction *saveRecipe)
{
    const QString command = commandLineFor(document, output);
    QGuiApplication::clipboard()->setText(command);
    const QString copied = QObject::tr("Copied: ") + displayText(command.toStdString());
    if (document.isBlank() || !document.savedRecipe().isEmpty())
        return {Message::Tone::Good, copied};
    return {Message::Tone::Warning,
            copied +
                QObject::tr("\nThe recipe is not saved. Save it and copy again, or save it as recipe.yaml."),
            {{QObject::tr("Save Recipe"), [saveRecipe] { saveRecipe->trigger(); }}}};
}

} // namespace tensorgraft
