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
    enum class State { Idle, Building, Searching, Finished, Failed, Stopped, FilesChanged };

    /// `owner` is also the parent of its dialogs.
    Prover(Document &document, QWidget *owner);

    QAction *proveAction() const { return m_prove; }
    QAction *repairAction() const { return m_repair; }
    QAction *setupAction() const { return m_setUp; }

    State state() const { return m_state; }
    /// Null unless it has finished.
    const ReviewPtr &review() const { return m_review; }
    /// When it has failed.
    const QString &error() const { return m_error; }
    /// Null without a target. It may lag behind the document's mapping.
    const LinkEvidencePtr &evidence() const { return m_evidence; }
    /// Whether the review is of the recipe as it stands.
    bool isCurrent() const;
    /// Why the recipe should not be converted, in a few words; empty when no run speaks against it.
    QString objection() const;

    void cancel();
    /// Proves again, and lets the open folders run the code that they bring along, until other files are
    /// read.
    void trustAndProve();

signals:
    /// Any of the above.
    void changed();
    void progressed(qint64 done, qint64 total);
    void repairFailed(const QString &error);

private:
    using Needs = std::array<jobs::ModelNeeds, 2>;

    void start();
    void ask(const SetupQuestions &questions);
    void runModels(const Needs &needs);
    void finish(const ReviewPtr &review);
    void repair();
    void enter(State state);
    void followMapping();
    void weighEvidence();
    void checkFiles();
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
    bool m_trustsFolders = false;

    State m_state = State::Idle;
    bool m_waitsForPlan = false;
    QString m_error;
    ReviewPtr m_review;
    std::shared_ptr<const jobs::Judgement> m_judgement;
    LinkEvidencePtr m_evidence;
    bool m_hasNewerJudgement = false;

    QTimer m_watchTimer;
    JobRunner m_watcher;
    JobRunner m_weigher;
    JobRunner m_runner;
};

} // namespace tensorgraft
