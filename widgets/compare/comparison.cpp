#include "widgets/compare/comparison.h"

#include "core/diff/report.h"
#include "widgets/common/freed_on_worker.h"
#include "widgets/common/plain_text.h"

#include <deque>
#include <mutex>
#include <set>

namespace tensorgraft {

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
    connect(&m_runner, &JobRunner::warned, this,
            [this](const QString &message) { m_trouble = displayText(message.toStdString()); });
}

void Comparison::start(const PlanRequest &request, const Tolerance &tolerance, const std::string &device)
{
    m_trouble.clear();
    m_inbox = nullptr;
    m_runner.start(
        [this, request, tolerance, device, before = Found{m_found.files, m_found.diffs}](const Context &job) {
            const auto files = freedOnWorker<const ComparedFiles>(request, makePlan(request));
            const auto fresh = std::make_shared<Found>(Found{files, std::vector<DiffPtr>(files->pairs.size()),
                                                             std::vector<DiffSummary>(files->tree.size())});
            const auto inbox = std::make_shared<Inbox>();
            m_runner.post(job, [this, fresh, inbox] {
                m_inbox = inbox;
                adopt(std::move(*fresh));
            });
            compare(files->pairs, before, tolerance, {job.stop, device, job.onWarning, job.onProgress},
                    *inbox);
            return true;
        },
        [this](const Outcome<bool> &outcome) {
            if (!outcome.value)
                m_trouble = displayText(outcome.error.toStdString());
            if (!m_inbox)
                adopt({});
        });
    m_collector.start();
    emit stateChanged();
}

/// After a change to the recipe most pairs are the very tensors that were identical before; those are not
/// read.
void Comparison::compare(const TensorPairs &pairs, const Found &before, const Tolerance &tolerance,
                         const Context &context, Inbox &inbox)
{
    std::map<std::pair<const Tensor *, const Tensor *>, DiffPtr> identical;
    for (std::size_t i = 0; i < before.diffs.size(); ++i) {
        if (before.diffs[i] && before.diffs[i]->status == DiffStatus::Identical)
            identical[{before.files->pairs[i].a.get(), before.files->pairs[i].b.get()}] = before.diffs[i];
    }
    TensorPairs unread;
    std::vector<std::size_t> positions;
    for (std::size_t i = 0; i < pairs.size(); ++i) {
        if (const auto known = identical.find({pairs[i].a.get(), pairs[i].b.get()});
            known != identical.end()) {
            inbox.put(i, known->second);
        } else {
            unread.push_back(pairs[i]);
            positions.push_back(i);
        }
    }
    diffTensors(unread, tolerance, context, [&](std::size_t i, TensorDiff diff) {
        diff.renamedFrom = positions[diff.renamedFrom];
        diff.renamedTo = positions[diff.renamedTo];
        inbox.put(positions[i], std::make_shared<const TensorDiff>(std::move(diff)));
    });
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
