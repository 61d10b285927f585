#include "widgets/convert/command_line.h"

#include "core/base/shell.h"
#include "core/edit/source_edits.h"
#include "widgets/common/plain_text.h"
#include "widgets/document/document.h"

#include <QAction>
#include <QClipboard>
#include <QGuiApplication>

namespace tensorgraft {
namespace {

using Words = std::vector<std::string>;

/// `merge` or `lora merge`, which need no recipe; empty unless one of them does just what the document does.
Words mergingCommand(const Document &document)
{
    const MappedPlanPtr &mapping = document.mapping();
    if (!mapping || document.isBusy() || document.fault() || mapping->hasTarget())
        return {};
    return mapping->merge ? mapping->merge->command : loraCommandFor(mapping->request);
}

Words convertingCommand(const Document &document)
{
    Words words{"convert"};
    for (const PlanSource &source : document.sources())
        words.push_back((source.prefix.empty() ? "" : source.prefix + '=') + source.checkpoint->path());
    if (!document.path(Side::Target).isEmpty())
        words.insert(words.end(), {"--target", document.path(Side::Target).toStdString()});
    if (!document.isBlank())
        words.insert(words.end(),
                     {"--recipe", document.savedRecipe().isEmpty() ? "recipe.yaml"
                                                                   : document.savedRecipe().toStdString()});
    else if (document.path(Side::Target).isEmpty())
        words.emplace_back("--keep-rest");
    return words;
}

} // namespace

QString commandLineFor(const Document &document, const OutputRequest &output)
{
    Words words = mergingCommand(document);
    if (words.empty())
        words = convertingCommand(document);
    words.insert(words.begin(), "tensorgraft");
    const auto add = [&](const char *option, const std::string &value) {
        if (!value.empty())
            words.insert(words.end(), {option, value});
    };
    add("--variant", std::max(document.variant(Side::Source), document.variant(Side::Target)).toStdString());
    // Merging models never needs a device.
    add("--device", document.device() == "auto" || words[1] == "merge" ? "" : document.device());
    add("--format", output.format);
    add("--quantize", output.quantize);
    add("--max-shard-size", output.maxShardBytes == 0 ? "" : std::to_string(output.maxShardBytes));
    add("-o", output.path);
    return QString::fromStdString(shellCommand(words));
}

Message copyCommandLine(const Document &document, const OutputRequest &output, QAction *saveRecipe)
{
    const QString command = commandLineFor(document, output);
    QGuiApplication::clipboard()->setText(command);
    const QString copied = QObject::tr("Copied: ") + displayText(command.toStdString());
    if (document.isBlank() || !document.savedRecipe().isEmpty() || !mergingCommand(document).empty())
        return {Message::Tone::Good, copied};
    return {Message::Tone::Warning,
            copied +
                QObject::tr("\nThe recipe is not saved. Save it and copy again, or save it as recipe.yaml."),
            {{QObject::tr("Save Recipe"), [saveRecipe] { saveRecipe->trigger(); }}}};
}

} // namespace tensorgraft
