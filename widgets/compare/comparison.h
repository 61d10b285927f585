#pragma once

#include "widgets/compare/compared_files.h"
#include "widgets/jobs/job_runner.h"

#include <QTimer>

namespace tensorgraft {

/// Runs a diff on a worker, and holds what it has found so far.
class Comparison : public QObject {
    Q_OBJECT

public:
    explicit Comparison(QObject *parent = nullptr);

    /// The request has a target. What was found stays until the new keys are known.
    void start(const PlanRequest &request, const Tolerance &tolerance, const std::string &device);
    void stop();
    void clear();

    bool isRunning() const { return m_collector.isActive(); }
    /// Why the last run failed, or else its first diagnostics.
    const QString &trouble() const { return m_trouble; }
    /// What `diff` would answer; empty until a run has finished.
    std::optional<bool> agrees() const { return m_agrees; }

    /// As DiffResult has it; 0 until a run has finished.
    std::int64_t adapterRank() const { return m_adapterRank; }

    /// Null until the keys are known.
    const std::shared_ptr<const ComparedFiles> &files() const { return m_found.files; }
    /// Null until the pair is compared.
    const TensorDiff *diffOf(std::size_t pair) const { return m_found.diffs[pair].get(); }
    /// Of the compared pairs at and below a row of the tree.
    const DiffSummary &summaryOf(int id) const { return m_found.summaries[id]; }

    /// What mends a pair; with `alike`, every pair that needs the same ops too. A rename comes with those
    /// that must make room for it.
    Mends mendsFor(std::size_t pair, bool alike) const;
    /// The table so far, as a function for a worker to call.
    std::function<QByteArray()> csv() const;

signals:
    void aboutToReset();
    void reset();
    void pairsCompared(const std::vector<std::size_t> &pairs);
    void progressed(qint64 done, qint64 total);
    /// It started, ended or was stopped.
    void stateChanged();

private:
    using DiffPtr = std::shared_ptr<const TensorDiff>;
    struct Found {
        std::shared_ptr<const ComparedFiles> files;
        std::vector<DiffPtr> diffs;
        std::vector<DiffSummary> summaries;
        /// Whether its run ended without a problem. Otherwise reading again must tell that problem again.
        bool isClean = false;
    };
    struct Verdict {
        bool agrees = false;
        std::int64_t adapterRank = 0;
        Diagnostics diagnostics;
    };
    class Inbox;

    /// On a worker.
    /// On a worker, which only posts to `listener`.
    static Verdict compare(Comparison *listener, jobs::DiffRequest request, const Found &before,
                           const Context &context);
    void adopt(Found found);
    void collect();

    Found m_found;
    QString m_trouble;
    std::optional<bool> m_agrees;
    std::int64_t m_adapterRank = 0;
    /// Null until m_found belongs to the running job.
    std::shared_ptr<Inbox> m_inbox;
    QTimer m_collector;
    JobRunner m_runner;
};

} // namespace tensorgraft
