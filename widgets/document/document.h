#pragma once

#include "core/jobs/output_guard.h"
#include "widgets/document/mapped_plan.h"
#include "widgets/jobs/job_runner.h"

#include <QUndoStack>

#include <algorithm>
#include <deque>

namespace tensorgraft {

/// The open files and the recipe's text, which is the only state that can be edited. Opening, editing and
/// saving return at once, and are carried out on a worker in the order in which they were asked for.
class Document : public QObject {
    Q_OBJECT

public:
    /// Runs on a worker. The request has no sources while no file is open. May throw Error.
    using Edit = std::function<Recipe(const PlanRequest &)>;
    /// The same, for one that also adds or removes sources after the first.
    using SourcesEdit = std::function<PlanRequest(const PlanRequest &, const Context &)>;
    /// Gets the reason why a request failed, or an empty text.
    using Done = std::function<void(const QString &error)>;

    /// Why the recipe's text gives no plan.
    struct RecipeFault {
        /// From 1; 0 when it has no place.
        int line = 0;
        QString message;
    };

    explicit Document(QObject *parent = nullptr);

    /// Paths are absolute, and empty when there is no such file.
    const QString &path(Side side) const { return m_paths[static_cast<std::size_t>(side)]; }
    const QString &variant(Side side) const { return m_variants[static_cast<std::size_t>(side)]; }
    /// All that are open, the first one first.
    const std::vector<PlanSource> &sources() const { return m_request.sources; }
    /// The adapters or models that are merged with the source.
    QStringList addedPaths() const;
    const QString &recipePath() const { return m_recipePath; }
    /// A file or a built-in that holds the recipe as it is now; empty when there is none.
    QString savedRecipe() const;
    const std::string &text() const { return m_text; }
    bool isBlank() const;
    bool isModified() const { return !m_undoStack.isClean(); }
    QUndoStack &undoStack() { return m_undoStack; }

    /// Null until a source is open. While the recipe has a fault, it is that of the last good text.
    const MappedPlanPtr &mapping() const { return m_mapping; }
    const std::optional<RecipeFault> &fault() const { return m_fault; }
    /// Whether the mapping lags behind what was asked for.
    bool isBusy() const { return m_busy; }
    /// Whether the text does, too: an edit, or saving it, still waits or runs.
    bool isEditing() const { return std::ranges::any_of(m_tasks, &Task::readsText); }
    /// Calls `action` once it is not busy, which may be now, unless `receiver` has gone.
    void whenIdle(QObject &receiver, const std::function<void()> &action);
    /// The files as they were when they were read.
    std::vector<FileStamp> checkpointStamps() const;
    const std::optional<FileStamp> &recipeStamp() const { return m_recipeStamp; }

    /// The open checkpoints and the recipe's file.
    jobs::InputFiles inputFiles() const;

    /// For edits of a merge, which so share their work with each other and with planning.
    const std::shared_ptr<merging::MergeWriter> &mergeWriter() const { return m_mergeWriter; }

    /// Where LibTorch computes, for every view. It is no part of the recipe, and no undo step.
    const std::string &device() const { return m_device; }
    void setDevice(const std::string &device);

    /// `variant`, such as "fp16", picks among a folder's weights. Opening the source that is open reads the
    /// added ones again too.
    void open(Side side, const QString &path, const QString &variant = {});
    /// Takes these as the added sources, for a recipe that has them already. It is no undo step.
    void restoreSources(const QStringList &paths);
    /// Opens files in their turn and in the source's variant, and only hands them to `use`.
    void openAside(const QStringList &paths, const std::function<void(const std::vector<PlanSource> &)> &use);
    void closeTarget();
    /// These three forget the undo history. A template is not saved back to its file, and a new recipe has no
    /// added sources.
    void openRecipe(const QString &fileOrName, bool asTemplate = false);
    void newRecipe();
    void recoverRecipe(const std::string &text, const QString &path);
    void saveRecipe(const QString &path, const Done &done = {});
    /// Gives up all that is not yet carried out.
    void cancel();

    /// One undo step. Without `done`, a failure is signalled.
    void edit(const QString &title, const Edit &edit, const Done &done = {});
    /// Edits with the same `gesture`, such as those of one drag, are one undo step.
    void editAsPartOf(int gesture, const QString &title, const Edit &edit, const Done &done = {});
    int newGesture() { return ++m_lastGesture; }
    void editSources(const QString &title, const SourcesEdit &edit, const Done &done = {});
    /// For typing: takes effect at once, and keystrokes that follow each other closely are one undo step.
    void typeText(std::string text);

    const Suggestions &suggestions() const { return m_suggestions; }
    void setSuggestions(Suggestions suggestions);

signals:
    void pathsChanged();
    void textChanged();
    void deviceChanged();
    /// The mapping, or the fault.
    void mappingChanged();
    void busyChanged(bool busy);
    void opening(const QString &path);
    void opened(const QString &path);
    void progressed(qint64 done, qint64 total);
    void failed(const QString &message);

private:
    class ChangeText;

    /// What a worker needs to know.
    struct State {
        std::string text;
        /// Without its recipe.
        PlanRequest request;
        /// The source's.
        std::string variant;
    };
    /// `work` runs on a worker, and what it returns on this thread.
    struct Task {
        std::function<std::function<void()>(const State &, const Context &)> work;
        Done done;
        bool readsText = false;
    };

    void enqueue(Task task);
    void enqueueHere(const std::function<void()> &action);
    void runNextTask();
    void replan();
    void setBusy(bool busy);
    void change(int gesture, const QString &title, const SourcesEdit &edit, const Done &done);
    void exchangeText(std::string &text);
    std::vector<PlanSource> addedSources() const;
    void setAddedSources(const std::vector<PlanSource> &added);
    void resetRecipe(std::string text, const QString &path, const QString &builtIn = {});
    void setFile(Side side, const QString &path, const PlanSource &file);
    std::string blankText() const;

    std::array<QString, 2> m_paths;
    std::array<QString, 2> m_variants;
    PlanRequest m_request;
    std::string m_device = "auto";
    std::string m_text;
    QString m_recipePath;
    QString m_builtIn;
    std::optional<FileStamp> m_recipeStamp;
    Suggestions m_suggestions;
    MappedPlanPtr m_mapping;
    std::shared_ptr<merging::MergeWriter> m_mergeWriter;
    std::optional<RecipeFault> m_fault;
    bool m_busy = false;
    bool m_needsPlan = false;
    int m_lastGesture = 0;
    std::deque<Task> m_tasks;
    QUndoStack m_undoStack;
    JobRunner m_worker;
    JobRunner m_planner;
};

} // namespace tensorgraft
