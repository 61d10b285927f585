#include "widgets/prove/repair_news.h"

#include "core/base/text.h"
#include "widgets/common/message_bar.h"
#include "widgets/common/plain_text.h"
#include "widgets/prove/prover.h"

#include <QApplication>
#include <QClipboard>

namespace tensorgraft {
namespace {

using Keys = std::vector<std::string>;

/// Two lines of a small window.
constexpr std::size_t mostNamed = 3;

Message newsOf(const Keys &otherLinks, const Keys &droppedSources)
{
    QStringList lines;
    if (!otherLinks.empty())
        lines << Prover::tr("Repair also had to change %1 that the proof had not refuted: %2. It is all one "
                            "undo step.")
                     .arg(countOf(std::ssize(otherLinks), "link"),
                          displayText(listSome(otherLinks, mostNamed)));
    if (!droppedSources.empty())
        lines << Prover::tr("Repair leaves out %1 that the target does not need: %2.")
                     .arg(countOf(std::ssize(droppedSources), "source tensor"),
                          displayText(listSome(droppedSources, mostNamed)));
    Message message{otherLinks.empty() ? Message::Tone::Plain : Message::Tone::Warning, lines.join('\n')};
    if (std::max(otherLinks.size(), droppedSources.size()) > mostNamed) {
        const QString all =
            QString::fromStdString(joinText(otherLinks, "\n") + "\n\n" + joinText(droppedSources, "\n"));
        message.choices.push_back(
            {Prover::tr("Copy All Keys"), [all] { QApplication::clipboard()->setText(all.trimmed()); }});
    }
    return message;
}

} // namespace

void reportRepairs(Prover &prover, Notices &notices)
{
    QObject::connect(&prover, &Prover::repaired, &notices,
                     [&notices](const Keys &otherLinks, const Keys &droppedSources) {
                         const QString topic = Prover::tr("Repair news");
                         if (otherLinks.empty() && droppedSources.empty())
                             notices.dismiss(topic);
                         else
                             notices.post(topic, newsOf(otherLinks, droppedSources));
                     });
}

} // namespace tensorgraft
