#pragma once

#include "core/jobs/model_needs.h"
#include "widgets/jobs/job_runner.h"
#include "widgets/map/link_evidence.h"
#include "widgets/prove/setup_dialog.h"

#include <QAction>
#include <QTimer>

namespace tensorgraft {

class Document;

using ReviewPtr = std::shared_ptr<const jobs::ReviewOutcome>;

/// Proves a document's recipe, asks for what that needs, and keeps the evidence in step with the mapping.
class Prover : public QObject {
    Q_OBJECT

public:
    enum class State { Idle, Building, Searching, Finished, Failed, Stopped, Withdrawn };

    /// `owner` is also the parent of its dialogs.
    Prover(Document &document, QWidget *owner);

    QAction *proveAction() const { return m_prove; }
    QAction *repairAction() const { return m_repair; }
    QAction *setupAction() const { return m_setUp; }

    State state() const { return m_state; }
    /// Null unless it has finished.
    const ReviewPtr &review() const { return m_review; }
    /// When it has failed, or was withdrawn because something that it rested on has changed.
    const QString &error() const { return m_error; }
    /// Null without a target. It may lag behind the document's mapping.
    const LinkEvidencePtr &evidence() const { return m_evidence; }
    /// Whether the review is of the recipe as it stands.
    bool isCurrent() const;
    /// Why the recipe should not be converted, in a few words; empty when no run speaks against it.
    QString objection() const;

    void cancel();
    /// Proves again, and lets that folder run the code that it brings along, until other files are read.
    void trustAndProve(const std::string &folder);

    using Reviewer = std::function<jobs::ReviewOutcome(const jobs::ReviewRequest &, const Context &)>;
    /// In place of the job that runs the models, for a benchmark.
    void setReviewer(Reviewer reviewer) { m_reviewer = std::move(reviewer); }

signals:
    /// Any of the above.
    void changed();
    void progressed(qint64 done, qint64 total);
    void repairFailed(const QString &error);
    /// What a repair has changed besides the links that it was for. Both may be empty.
    void repaired(const std::vector<std::string> &otherLinks, const std::vector<std::string> &droppedSources);

private:
    using Needs = std::array<jobs::ModelNeeds, 2>;

    bool coversMapping() const;
    void start();
    void ask(const SetupQuestions &questions);
    void runModels(const Needs &needs);
    void finish(const ReviewPtr &review);
    void repair();
    void enter(State state);
    void followMapping();
    void weighEvidence();
    void checkFiles();
    void withdraw(const QString &why);
    void announce();

    Document &m_document;
    QWidget *m_owner;
    QAction *m_prove;
    QAction *m_repair;
    QAction *m_setUp;

    ProofSetup m_setup;
    /// What the setup, and the state, are about.
    std::array<QString, 2> m_paths;
    std::optional<jobs::Judgement> m_subject;
    std::vector<std::string> m_trustedFolders;
    /// The interpreter of the last run, as it was typed.
    QString m_python;
    Reviewer m_reviewer;

    State m_state = State::Idle;
    bool m_waitsForPlan = false;
    QString m_error;
    ReviewPtr m_review;
    jobs::JudgementPtr m_judgement;
    LinkEvidencePtr m_evidence;
    bool m_isOfWholeOutput = false;
    bool m_hasNewerJudgement = false;

    QTimer m_watchTimer;
    JobRunner m_watcher;
    JobRunner m_weigher;
    JobRunner m_runner;
};

} // namespace tensorgraft
