#include "widgets/document/document.h"

#include "core/edit/source_edits.h"
#include "core/jobs/save.h"
#include "core/storage/hub_name.h"
#include "widgets/common/freed_on_worker.h"

#include <QElapsedTimer>
#include <QFileInfo>

namespace tensorgraft {
namespace {

constexpr std::int64_t largestRecipe = 64 << 20;
constexpr int typingPauseMs = 1500;
/// The gestures that are not numbered.
constexpr int singleStep = 0;
constexpr int typing = -1;

QString absolute(const QString &path)
{
    return isHubPath(path.toStdString()) ? path : QFileInfo(path).absoluteFilePath();
}

/// A recipe with mistakes opens too, so that they can be mended here.
std::string readRecipeText(const std::string &path)
{
    std::string text = readSmallFile(path, largestRecipe);
    if (text.find('\0') != std::string::npos)
        throw FileError(path, "this is not a recipe: it is not text");
    try {
        return parseRecipe(text, path).text;
    } catch (const RecipeError &) {
        std::erase(text, '\r');
        return text;
    }
}

std::vector<PlanSource> openAll(const QStringList &paths, const std::string &variant, const Context &context)
{
    std::vector<PlanSource> opened;
    for (const QString &path : paths) {
        PlanSource &source = opened.emplace_back(jobs::open(absolute(path).toStdString(), context, variant));
        // An offer or an undo step may be the last to hold it, on the window's thread.
        source.checkpoint = {freedOnWorker<CheckpointPtr>(source.checkpoint), source.checkpoint.get()};
    }
    return opened;
}

bool areSame(const std::vector<PlanSource> &a, const std::vector<PlanSource> &b)
{
    return std::ranges::equal(a, b, {}, &PlanSource::checkpoint, &PlanSource::checkpoint);
}

struct Planned {
    MappedPlanPtr mapping;
    std::optional<Document::RecipeFault> fault;
};

Planned planText(const std::string &text, PlanRequest request, const Suggestions &suggestions,
                 const MappedPlanPtr &previous, merging::MergeWriter &writer, const Context &context)
{
    Document::RecipeFault fault;
    try {
        request.recipe = parseRecipe(text);
        return {request.sources.empty() ? nullptr
                                        : mapPlan(request, suggestions, previous.get(), writer, context)};
    } catch (const RecipeError &error) {
        fault = {error.line(), QString::fromStdString(error.cause())};
    } catch (const Error &error) {
        fault = {0, QString::fromUtf8(error.what())};
    }
    if (request.sources.empty())
        return {nullptr, fault};
    if (previous && areSame(previous->request.sources, request.sources) &&
        previous->request.target == request.target)
        return {previous, fault};
    request.recipe = {};
    return {mapPlan(request, {}, previous.get(), writer, context), fault};
}

} // namespace

class Document::ChangeText : public QUndoCommand {
public:
    /// With `added`, it changes the sources too.
    ChangeText(Document &document, const QString &title, std::string text, int gesture,
               std::optional<std::vector<PlanSource>> added = {})
        : QUndoCommand(title), m_document(document), m_text(std::move(text)), m_gesture(gesture),
          m_added(std::move(added))
    {
        m_sinceLastKey.start();
    }

    void redo() override
    {
        if (m_added)
            m_document.setAddedSources(std::exchange(*m_added, m_document.addedSources()));
        m_document.exchangeText(m_text);
    }
    void undo() override { redo(); }
    int id() const override { return m_gesture == singleStep ? -1 : 1; }
    bool mergeWith(const QUndoCommand *next) override
    {
        if (dynamic_cast<const ChangeText &>(*next).m_gesture != m_gesture)
            return false;
        if (m_gesture == typing)
            return m_sinceLastKey.restart() < typingPauseMs;
        setObsolete(m_text == m_document.m_text);
        return true;
    }

private:
    Document &m_document;
    std::string m_text;
    int m_gesture;
    std::optional<std::vector<PlanSource>> m_added;
    QElapsedTimer m_sinceLastKey;
};

Document::Document(QObject *parent)
    : QObject(parent), m_text(blankText()), m_mergeWriter(freedOnWorker<merging::MergeWriter>())
{
    connect(&m_worker, &JobRunner::progressed, this, &Document::progressed);
}

std::string Document::blankText() const
{
    // An editor saves the whole file unless it is told otherwise.
    return std::string("tensorgraft: 1\n") + (m_request.target ? "" : "output:\n  keep_rest: true\n");
}

bool Document::isBlank() const
{
    return m_text == blankText() && m_recipePath.isEmpty() && m_request.sources.size() < 2;
}

std::vector<PlanSource> Document::addedSources() const
{
    return {m_request.sources.begin() + (m_request.sources.empty() ? 0 : 1), m_request.sources.end()};
}

QStringList Document::addedPaths() const
{
    QStringList paths;
    for (const PlanSource &source : addedSources())
        paths << QString::fromStdString(source.checkpoint->path());
    return paths;
}

void Document::setAddedSources(const std::vector<PlanSource> &added)
{
    if (m_request.sources.empty() || areSame(added, addedSources()))
        return;
    m_request.sources = joinedSources(m_request.sources.front(), added);
    m_suggestions.clear();
    emit pathsChanged();
    replan();
}

QString Document::savedRecipe() const
{
    return isModified() ? QString() : m_recipePath.isEmpty() ? m_builtIn : m_recipePath;
}

std::vector<FileStamp> Document::checkpointStamps() const
{
    return filesReadFor(inputFiles().checkpoints);
}

jobs::InputFiles Document::inputFiles() const
{
    jobs::InputFiles files = jobs::inputFilesOf(m_request);
    files.others = {m_recipePath.toStdString()};
    return files;
}

void Document::setDevice(const std::string &device)
{
    if (std::exchange(m_device, device) != device)
        emit deviceChanged();
}

void Document::open(Side side, const QString &path, const QString &variant)
{
    const QString full = absolute(path);
    enqueueHere([this, full] { emit opening(full); });
    enqueue({[this, side, full, variant](const State &, const Context &context) {
        const PlanSource file = jobs::open(full.toStdString(), context, variant.toStdString());
        return [this, side, full, variant, file] {
            m_variants[static_cast<std::size_t>(side)] = variant;
            setFile(side, full, file);
            emit opened(full);
        };
    }});
    if (side == Side::Source && full == this->path(side) && m_request.sources.size() > 1)
        restoreSources(addedPaths());
}

void Document::restoreSources(const QStringList &paths)
{
    openAside(paths, [this](const std::vector<PlanSource> &added) { setAddedSources(added); });
}

void Document::openAside(const QStringList &paths,
                         const std::function<void(const std::vector<PlanSource> &)> &use)
{
    if (!paths.isEmpty())
        enqueueHere([this, first = absolute(paths.front())] { emit opening(first); });
    enqueue({[paths, use](const State &state, const Context &context) {
        return [use, opened = openAll(paths, state.variant, context)] { use(opened); };
    }});
}

void Document::closeTarget()
{
    enqueueHere([this] {
        m_variants.back().clear();
        setFile(Side::Target, {}, {});
    });
}

void Document::setFile(Side side, const QString &path, const PlanSource &file)
{
    const bool wasBlank = isBlank() && !isModified();
    m_paths[static_cast<std::size_t>(side)] = path;
    if (side == Side::Source)
        m_request.sources = joinedSources(file, addedSources());
    else
        m_request.target = file.checkpoint;
    m_suggestions.clear();
    if (wasBlank)
        resetRecipe(blankText(), {});
    emit pathsChanged();
    replan();
}

void Document::openRecipe(const QString &fileOrName, bool asTemplate)
{
    enqueue({[this, fileOrName, asTemplate](const State &, const Context &) {
        const std::string name = fileOrName.toStdString();
        const QString path = !asTemplate && QFileInfo(fileOrName).isFile() ? absolute(fileOrName) : QString();
        const auto stamp = path.isEmpty() ? std::nullopt : FileStamp::of(path.toStdString());
        const std::string text = path.isEmpty() ? loadRecipe(name).text : readRecipeText(name);
        return [this, fileOrName, path, stamp, text] {
            resetRecipe(text, path, path.isEmpty() ? fileOrName : QString());
            m_recipeStamp = stamp;
            if (!path.isEmpty())
                emit opened(path);
        };
    }});
}

void Document::newRecipe()
{
    enqueueHere([this] {
        setAddedSources({});
        resetRecipe(blankText(), {});
    });
}

void Document::recoverRecipe(const std::string &text, const QString &path)
{
    enqueueHere([this, text, path] {
        resetRecipe(text, path);
        m_undoStack.resetClean();
    });
}

void Document::resetRecipe(std::string text, const QString &path, const QString &builtIn)
{
    m_recipePath = path;
    m_builtIn = builtIn;
    m_recipeStamp.reset();
    m_suggestions.clear();
    m_undoStack.clear();
    exchangeText(text);
    emit pathsChanged();
}

void Document::saveRecipe(const QString &path, const Done &done)
{
    const auto save = [this, full = absolute(path)](const State &state, const Context &) {
        // Saving goes through a link, as in any editor.
        const QString real = QFileInfo(full).canonicalFilePath();
        jobs::saveFile((real.isEmpty() ? full : real).toStdString(), state.text, true,
                       jobs::inputFilesOf(state.request));
        return [this, full, stamp = FileStamp::of(full.toStdString())] {
            m_recipePath = full;
            m_recipeStamp = stamp;
            m_undoStack.setClean();
            emit pathsChanged();
            emit opened(full);
        };
    };
    enqueue({save, done, true});
}

void Document::edit(const QString &title, const Edit &edit, const Done &done)
{
    editAsPartOf(singleStep, title, edit, done);
}

void Document::editAsPartOf(int gesture, const QString &title, const Edit &edit, const Done &done)
{
    const auto keepingSources = [edit](const PlanRequest &request, const Context &) {
        return PlanRequest{edit(request), request.sources};
    };
    change(gesture, title, keepingSources, done);
}

void Document::editSources(const QString &title, const SourcesEdit &edit, const Done &done)
{
    change(singleStep, title, edit, done);
}

void Document::change(int gesture, const QString &title, const SourcesEdit &edit, const Done &done)
{
    const auto apply = [this, gesture, title, edit](const State &state, const Context &context) {
        PlanRequest request = state.request;
        try {
            request.recipe = parseRecipe(state.text);
        } catch (const RecipeError &error) {
            throw Error("mend the recipe's text first: " + error.cause());
        }
        const PlanRequest changed = edit(request, context);
        std::optional<std::vector<PlanSource>> added;
        if (!areSame(changed.sources, request.sources))
            added.emplace(changed.sources.begin() + 1, changed.sources.end());
        return [this, gesture, title, text = changed.recipe.text, added] {
            if (text != m_text || added)
                m_undoStack.push(new ChangeText(*this, title, text, gesture, added));
        };
    };
    enqueue({apply, done, true});
}

void Document::typeText(std::string text)
{
    if (text != m_text)
        m_undoStack.push(new ChangeText(*this, tr("Typing"), std::move(text), typing));
}

void Document::setSuggestions(Suggestions suggestions)
{
    m_suggestions = std::move(suggestions);
    replan();
}

void Document::exchangeText(std::string &text)
{
    std::swap(m_text, text);
    replan();
    emit textChanged();
}

void Document::cancel()
{
    m_worker.cancel();
    m_tasks.clear();
    runNextTask();
}

void Document::whenIdle(QObject &receiver, const std::function<void()> &action)
{
    if (!m_busy) {
        action();
        return;
    }
    // Queued, so that the views have followed by then.
    const auto once = static_cast<Qt::ConnectionType>(Qt::QueuedConnection | Qt::SingleShotConnection);
    connect(
        this, &Document::busyChanged, &receiver, [this, &receiver, action] { whenIdle(receiver, action); },
        once);
}

void Document::enqueue(Task task)
{
    m_tasks.push_back(std::move(task));
    setBusy(true);
    if (m_tasks.size() == 1)
        runNextTask();
}

void Document::enqueueHere(const std::function<void()> &action)
{
    enqueue({[action](const State &, const Context &) { return action; }});
}

void Document::runNextTask()
{
    if (m_tasks.empty()) {
        if (m_needsPlan)
            replan();
        setBusy(m_planner.isRunning());
        return;
    }
    const Task &task = m_tasks.front();
    m_worker.start([work = task.work, state = State{m_text, m_request, variant(Side::Source).toStdString()}](
                       const Context &context) { return work(state, context); },
                   [this, task, base = m_text,
                    sources = m_request.sources](const Outcome<std::function<void()>> &outcome) {
                       // Typing and undoing do not wait their turn, so work on an older text is done again.
                       if (!task.readsText || (base == m_text && areSame(sources, m_request.sources))) {
                           if (outcome.value)
                               (*outcome.value)();
                           if (task.done)
                               task.done(outcome.error);
                           else if (!outcome.value)
                               emit failed(outcome.error);
                           m_tasks.pop_front();
                       }
                       runNextTask();
                   });
}

void Document::replan()
{
    setBusy(true);
    m_planner.cancel();
    m_needsPlan = !m_tasks.empty();
    if (m_needsPlan)
        return;
    m_planner.start(
        [text = m_text, request = m_request, suggestions = m_suggestions, previous = m_mapping,
         writer = m_mergeWriter](const Context &context) {
            return planText(text, request, suggestions, previous, *writer, context);
        },
        [this](const Outcome<Planned> &outcome) {
            m_mapping = outcome.value ? outcome.value->mapping : nullptr;
            m_fault = outcome.value ? outcome.value->fault : RecipeFault{0, outcome.error};
            emit mappingChanged();
            if (!outcome.value)
                emit failed(outcome.error);
            setBusy(!m_tasks.empty() || m_planner.isRunning());
        });
}

void Document::setBusy(bool busy)
{
    if (std::exchange(m_busy, busy) != busy)
        emit busyChanged(busy);
}

} // namespace tensorgraft
