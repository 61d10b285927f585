#include "widgets/compare/comparison.h"

#include "core/diff/report.h"
#include "widgets/common/freed_on_worker.h"
#include "widgets/common/plain_text.h"

#include <deque>
#include <mutex>
#include <set>

namespace tensorgraft {

namespace {

QString troubleIn(const Diagnostics &diagnostics)
{
    constexpr std::size_t mostShown = 5;
    QStringList messages;
    for (std::size_t i = 0; i < std::min(diagnostics.size(), mostShown); ++i)
        messages << displayText(diagnostics[i].message);
    return messages.join("  ·  ");
}

} // namespace

/// Results on their way from the workers, which can make them faster than views can take them.
class Comparison::Inbox {
public:
    using Entries = std::vector<std::pair<std::size_t, DiffPtr>>;

    void put(std::size_t pair, DiffPtr diff)
    {
        const std::scoped_lock lock(m_mutex);
        m_entries.emplace_back(pair, std::move(diff));
    }

    Entries takeSome()
    {
        constexpr std::ptrdiff_t most = 2000;
        const std::scoped_lock lock(m_mutex);
        const auto end = m_entries.begin() + std::min(most, std::ssize(m_entries));
        Entries some(m_entries.begin(), end);
        m_entries.erase(m_entries.begin(), end);
        return some;
    }

private:
    std::mutex m_mutex;
    std::deque<Entries::value_type> m_entries;
};

Comparison::Comparison(QObject *parent) : QObject(parent)
{
    m_collector.setInterval(30);
    connect(&m_collector, &QTimer::timeout, this, &Comparison::collect);
    connect(&m_runner, &JobRunner::progressed, this, &Comparison::progressed);
}

void Comparison::start(const PlanRequest &request, const Tolerance &tolerance, const std::string &device)
{
    m_trouble.clear();
    m_agrees.reset();
    m_adapterRank = 0;
    m_inbox = nullptr;
    m_runner.start(
        [this, request, tolerance, device,
         before = Found{m_found.files, m_found.diffs, {}, m_found.isClean}](Context context) {
            context.device = device;
            return compare(this, {request, tolerance}, before, context);
        },
        [this](const Outcome<Verdict> &outcome) {
            if (outcome.value) {
                m_agrees = outcome.value->agrees;
                m_adapterRank = outcome.value->adapterRank;
                m_found.isClean = !hasProblems(outcome.value->diagnostics);
            }
            m_trouble = outcome.value ? troubleIn(outcome.value->diagnostics)
                                      : displayText(outcome.error.toStdString());
            if (!m_inbox)
                adopt({});
        });
    m_collector.start();
    emit stateChanged();
}

Comparison::Verdict Comparison::compare(Comparison *listener, jobs::DiffRequest request, const Found &before,
                                        const Context &context)
{
    // After a change to the recipe, most pairs are the very tensors that were identical before.
    std::map<std::pair<const Tensor *, const Tensor *>, const TensorDiff *> identical;
    for (std::size_t i = 0; i < before.diffs.size() && before.isClean; ++i) {
        if (before.diffs[i] && before.diffs[i]->status == DiffStatus::Identical)
            identical[{before.files->pairs[i].a.get(), before.files->pairs[i].b.get()}] =
                before.diffs[i].get();
    }
    request.known = [&](const TensorPair &pair) {
        const auto known = identical.find({pair.a.get(), pair.b.get()});
        return known == identical.end() ? nullptr : known->second;
    };

    const auto inbox = std::make_shared<Inbox>();
    request.onPaired = [&](const jobs::DiffResult &paired) {
        const auto files = freedOnWorker<const ComparedFiles>(paired);
        const auto fresh = std::make_shared<Found>(Found{files, std::vector<DiffPtr>(files->pairs.size()),
                                                         std::vector<DiffSummary>(files->tree.size())});
        JobRunner::post(context, [listener, fresh, inbox, trouble = troubleIn(paired.diagnostics)] {
            listener->m_inbox = inbox;
            listener->m_trouble = trouble;
            listener->adopt(std::move(*fresh));
        });
    };
    request.onCompared = [&](std::size_t pair, const TensorDiff &diff) {
        inbox->put(pair, std::make_shared<const TensorDiff>(diff));
    };
    jobs::DiffResult result = jobs::run(request, context);
    return {result.ok(), result.adapterRank(), std::move(result.diagnostics)};
}

void Comparison::stop()
{
    m_runner.cancel();
    // Otherwise the results of an earlier request would pass for this one's.
    if (!m_inbox)
        adopt({});
}

void Comparison::clear()
{
    m_inbox = nullptr;
    m_trouble.clear();
    m_agrees.reset();
    m_adapterRank = 0;
    stop();
    collect();
}

void Comparison::adopt(Found found)
{
    emit aboutToReset();
    const auto former = freedOnWorker<Found>(std::exchange(m_found, std::move(found)));
    emit reset();
}

void Comparison::collect()
{
    std::vector<std::size_t> pairs;
    for (auto &[pair, diff] : m_inbox ? m_inbox->takeSome() : Inbox::Entries()) {
        for (int id = files()->leaves[pair]; id >= 0 && !m_found.diffs[pair]; id = files()->tree[id].parent)
            m_found.summaries[id].add(*diff);
        m_found.diffs[pair] = std::move(diff);
        pairs.push_back(pair);
    }
    if (!pairs.empty()) {
        emit pairsCompared(pairs);
    } else if (!m_runner.isRunning()) {
        m_collector.stop();
        emit stateChanged();
    }
}

Mends Comparison::mendsFor(std::size_t pair, bool alike) const
{
    const auto mendOf = [this](std::size_t i) {
        return diffOf(i) ? mendFor(files()->pairs, i, *diffOf(i)) : std::nullopt;
    };
    const auto isRename = [this](std::size_t i) {
        return diffOf(i)->explanation->kind == Explanation::Kind::Renamed;
    };
    const std::optional<Mend> own = mendOf(pair);
    // The rules that the keys refer to may have changed.
    if (!own || !m_inbox)
        return {};

    Mends mends;
    std::set<std::size_t> mended;
    const auto add = [&](std::size_t i) {
        for (auto mend = mendOf(i); mend && mended.insert(isRename(i) ? diffOf(i)->renamedFrom : i).second;
             mend = mendOf(i)) {
            mends.push_back(*mend);
            i = isRename(i) ? diffOf(i)->renamedTo : i;
        }
    };
    add(pair);
    const auto isSameStep = [](const OpStep &a, const OpStep &b) {
        return a.name == b.name && a.arguments == b.arguments;
    };
    for (std::size_t i = 0; alike && i < m_found.diffs.size(); ++i) {
        if (diffOf(i) && diffOf(i)->explanation && isRename(i) == isRename(pair) &&
            std::ranges::equal(diffOf(i)->explanation->ops, own->ops, isSameStep))
            add(i);
    }
    return mends;
}

std::function<QByteArray()> Comparison::csv() const
{
    return [files = m_found.files, diffs = m_found.diffs] {
        std::string text = csvHeader();
        for (std::size_t i = 0; i < diffs.size(); ++i)
            text += csvRow(files->pairs[i], diffs[i] ? *diffs[i] : TensorDiff());
        return QByteArray::fromStdString(text);
    };
}

} // namespace tensorgraft
