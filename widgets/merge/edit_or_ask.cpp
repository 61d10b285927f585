#include "widgets/merge/edit_or_ask.h"

#include "core/edit/source_edits.h"
#include "widgets/common/plain_text.h"

#include <QMessageBox>
#include <QPushButton>

namespace tensorgraft {
namespace {

constexpr qsizetype mostNamed = 10;

void ask(QWidget &owner, const std::vector<std::string> &lost, const std::function<void()> &agreed)
{
    QStringList parts;
    for (const std::string &part : lost)
        parts << displayText(part);
    QStringList shown = parts.mid(0, mostNamed);
    if (parts.size() > mostNamed)
        shown << QObject::tr("and %1 more").arg(parts.size() - mostNamed);
    auto *question = new QMessageBox(
        QMessageBox::NoIcon, QObject::tr("Your Rules"),
        QObject::tr("A merge writes all the rules, so this discards what you wrote or changed:\n\n%1\n\n"
                    "The rest of the recipe stays, and Undo brings these back.")
            .arg(shown.join('\n')),
        QMessageBox::Cancel, &owner);
    question->setAttribute(Qt::WA_DeleteOnClose);
    question->setTextFormat(Qt::PlainText);
    if (parts.size() > mostNamed)
        question->setDetailedText(parts.join('\n'));
    const QPushButton *discard =
        question->addButton(QObject::tr("&Discard Them"), QMessageBox::DestructiveRole);
    question->setDefaultButton(QMessageBox::Cancel);
    QObject::connect(question, &QDialog::finished, &owner, [question, discard, agreed] {
        if (question->clickedButton() == discard)
            agreed();
    });
    question->open();
}

} // namespace

void editOrAsk(Document &document, QWidget &owner, const QString &title, const MergeEdit &edit,
               const std::function<void()> &done)
{
    // The edit itself tells, since the mapping may lag behind the text.
    const auto lost = std::make_shared<std::vector<std::string>>();
    const auto attempt = [edit, lost, writer = document.mergeWriter()](const PlanRequest &request,
                                                                       const Context &) {
        try {
            lost->clear();
            return edit(request, *writer);
        } catch (const merging::OwnRules &own) {
            *lost = own.parts();
            throw;
        }
    };
    const auto discarding = [edit](PlanRequest request, merging::MergeWriter &writer) {
        request.recipe = merging::withoutRules(request.recipe);
        return edit(request, writer);
    };
    document.editSources(title, attempt, [=, &document, &owner](const QString &error) {
        if (error.isEmpty() && done)
            done();
        else if (!error.isEmpty() && lost->empty())
            emit document.failed(error);
        else if (!error.isEmpty())
            ask(owner, *lost,
                [=, &document, &owner] { editOrAsk(document, owner, title, discarding, done); });
    });
}

} // namespace tensorgraft
