#include "widgets/map/auto_matcher.h"

#include "core/jobs/match.h"
#include "widgets/common/actions.h"
#include "widgets/common/message_bar.h"
#include "widgets/common/plain_text.h"
#include "widgets/document/document.h"
#include "widgets/map/map_view.h"

namespace tensorgraft {
namespace {

struct Found {
    Suggestions suggestions;
    QString remarks;
};

Found findSuggestions(const MappedPlan &mapping, const std::set<std::string> &rejected,
                      const Context &context)
{
    jobs::MatchOutcome outcome = jobs::run(
        jobs::MatchRequest{mapping.request, {.guide = &mapping.plan, .independentRules = true}}, context);
    MatchResult &result = outcome.found;
    Found found;
    for (Suggestion &suggestion : result.suggestions) {
        if (!rejected.contains(identityOf(suggestion.rule)))
            found.suggestions.push_back(std::make_shared<Suggestion>(std::move(suggestion)));
    }
    QStringList remarks;
    // What is wrong with the mapping shows in the suggestions themselves.
    const auto inFiles = std::ranges::find_if(outcome.diagnostics, [](const Diagnostic &one) {
        return one.severity != Diagnostic::Severity::Note && one.kind != "doubt" && one.kind != "unfilled";
    });
    if (inFiles != outcome.diagnostics.end())
        remarks << asSentence(AutoMatcher::tr("In the files"), QString::fromStdString(inFiles->message));
    if (!result.missing.empty())
        remarks << AutoMatcher::tr("No source was found for %1.")
                       .arg(countOf(std::ssize(result.missing), "target tensor"));
    if (!result.mismatches.empty()) {
        remarks << asSentence(AutoMatcher::tr("Shapes differ"),
                              QString::fromStdString(result.mismatches.front().cause));
    }
    if (found.suggestions.empty())
        remarks.prepend(AutoMatcher::tr("Auto-match has nothing to add."));
    found.remarks = remarks.join(' ');
    return found;
}

} // namespace

AutoMatcher::AutoMatcher(Document &document, QObject *parent)
    : QObject(parent), m_document(document),
      m_match(makeAction(
          this, tr("&Auto-match"), Qt::CTRL | Qt::Key_M, [this] { start(); }, "match")),
      m_acceptAll(makeAction(this, tr("Accept A&ll"), Qt::CTRL | Qt::SHIFT | Qt::Key_M,
                             [this] { add(open(), OnDoubt::Keep); })),
      m_acceptSure(makeAction(this, tr("Accept Su&re"), {},
                              [this] {
                                  Suggestions sure = open();
                                  std::erase_if(sure,
                                                [](const auto &suggestion) { return !suggestion->isSure(); });
                                  accept(sure);
                              })),
      m_rejectAll(makeAction(this, tr("Re&ject All"), {}, [this] { m_document.setSuggestions({}); }))
{
    connect(&document, &Document::mappingChanged, this, &AutoMatcher::enableActions);
    connect(&document, &Document::opening, this, [this] {
        m_runner.cancel();
        m_rejected.clear();
    });
    // What a running match was guided by no longer holds.
    connect(&document, &Document::textChanged, this, [this] {
        if (m_runner.isRunning())
            start();
    });
    connect(&document, &Document::busyChanged, this, [this](bool busy) {
        if (!busy && m_waitsForPlan)
            start();
    });
    enableActions();
}

Suggestions AutoMatcher::open() const
{
    return m_document.mapping() ? m_document.mapping()->suggestions : Suggestions();
}

void AutoMatcher::enableActions()
{
    m_match->setEnabled(m_document.mapping() && m_document.mapping()->hasTarget() && !m_document.fault());
    const Suggestions suggestions = open();
    m_acceptAll->setEnabled(!suggestions.empty());
    m_rejectAll->setEnabled(!suggestions.empty());
    m_acceptSure->setEnabled(std::ranges::any_of(suggestions, &Suggestion::isSure));
}

void AutoMatcher::reportTo(MapView &map, Notices &notices)
{
    connect(&m_runner, &JobRunner::runningChanged, &map, [this, &map](bool running) {
        map.setNews(running ? Message{Message::Tone::Plain,
                                      tr("Matching…"),
                                      {{tr("Cancel"), [this] { m_runner.cancel(); }}}}
                            : Message());
    });
    connect(this, &AutoMatcher::failed, &notices, [&notices](const QString &error) {
        notices.post(tr("Auto-match"), {Message::Tone::Error, asSentence(tr("Auto-match failed"), error)});
    });
}

void AutoMatcher::start()
{
    m_runner.cancel();
    m_waitsForPlan = m_document.isBusy();
    if (m_waitsForPlan || !m_match->isEnabled())
        return;
    m_runner.start([mapping = m_document.mapping(), rejected = m_rejected](
                       const Context &context) { return findSuggestions(*mapping, rejected, context); },
                   [this](const Outcome<Found> &outcome) {
                       if (!outcome.value) {
                           emit failed(outcome.error);
                           return;
                       }
                       m_document.setSuggestions(outcome.value->suggestions);
                       emit finished(outcome.value->remarks);
                   });
}

void AutoMatcher::accept(const Suggestions &suggestions)
{
    add(suggestions, OnDoubt::Settle);
}

void AutoMatcher::add(const Suggestions &suggestions, OnDoubt onDoubt)
{
    m_document.edit(tr("Accept %1").arg(countOf(std::ssize(suggestions), "Suggestion")),
                    [suggestions, onDoubt](const PlanRequest &request) {
                        std::vector<Rule> rules;
                        for (const auto &suggestion : suggestions)
                            rules.push_back(suggestion->rule);
                        return acceptRules(request.recipe, std::move(rules), onDoubt);
                    });
}

void AutoMatcher::reject(const Suggestions &suggestions)
{
    Suggestions left = m_document.suggestions();
    for (const auto &suggestion : suggestions) {
        m_rejected.insert(identityOf(suggestion->rule));
        std::erase(left, suggestion);
    }
    m_document.setSuggestions(left);
}

} // namespace tensorgraft
