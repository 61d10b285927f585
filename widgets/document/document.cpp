#include "widgets/document/document.h"

#include "core/jobs/save.h"
#include "core/storage/hub_name.h"

#include <QElapsedTimer>
#include <QFileInfo>

namespace tensorgraft {
namespace {

constexpr std::int64_t largestRecipe = 64 << 20;
constexpr int typingPauseMs = 1500;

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

struct Planned {
    MappedPlanPtr mapping;
    std::optional<Document::RecipeFault> fault;
};

Planned planText(const std::string &text, PlanRequest request, const Suggestions &suggestions,
                 const MappedPlanPtr &previous, const Context &context)
{
    Document::RecipeFault fault;
    try {
        request.recipe = parseRecipe(text);
        return {request.sources.empty() ? nullptr : mapPlan(request, suggestions, previous.get(), context)};
    } catch (const RecipeError &error) {
        fault = {error.line(), QString::fromStdString(error.cause())};
    } catch (const Error &error) {
        fault = {0, QString::fromUtf8(error.what())};
    }
    if (request.sources.empty())
        return {nullptr, fault};
    if (previous && previous->request.sources.front().checkpoint == request.sources.front().checkpoint &&
        previous->request.target == request.target)
        return {previous, fault};
    request.recipe = {};
    return {mapPlan(request, {}, previous.get(), context), fault};
}

} // namespace

class Document::ChangeText : public QUndoCommand {
public:
    ChangeText(Document &document, const QString &title, std::string text, bool typed)
        : QUndoCommand(title), m_document(document), m_text(std::move(text)), m_typed(typed)
    {
        m_sinceLastKey.start();
    }

    void redo() override { m_document.exchangeText(m_text); }
    void undo() override { redo(); }
    int id() const override { return m_typed ? 1 : -1; }
    bool mergeWith(const QUndoCommand * /*next*/) override
    {
        return m_sinceLastKey.restart() < typingPauseMs;
    }

private:
    Document &m_document;
    std::string m_text;
    bool m_typed;
    QElapsedTimer m_sinceLastKey;
};

Document::Document(QObject *parent) : QObject(parent), m_text(blankText())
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
    return m_text == blankText() && m_recipePath.isEmpty();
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

void Document::open(Side side, const QString &path)
{
    const QString full = absolute(path);
    enqueueHere([this, full] { emit opening(full); });
    enqueue({[this, side, full](const State &, const Context &context) {
        const PlanSource file = jobs::open(full.toStdString(), context);
        return [this, side, full, file] {
            setFile(side, full, file);
            emit opened(full);
        };
    }});
}

void Document::closeTarget()
{
    enqueueHere([this] { setFile(Side::Target, {}, {}); });
}

void Document::setFile(Side side, const QString &path, const PlanSource &file)
{
    const bool wasBlank = isBlank() && !isModified();
    m_paths[static_cast<std::size_t>(side)] = path;
    if (side == Side::Source)
        m_request.sources = {file};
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
    enqueueHere([this] { resetRecipe(blankText(), {}); });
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
    const auto apply = [this, title, edit](const State &state, const Context &) {
        PlanRequest request = state.request;
        try {
            request.recipe = parseRecipe(state.text);
        } catch (const RecipeError &error) {
            throw Error("mend the recipe's text first: " + error.cause());
        }
        return [this, title, text = edit(request).text] {
            if (text != m_text)
                m_undoStack.push(new ChangeText(*this, title, text, false));
        };
    };
    enqueue({apply, done, true});
}

void Document::typeText(std::string text)
{
    if (text != m_text)
        m_undoStack.push(new ChangeText(*this, tr("Typing"), std::move(text), true));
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
    m_worker.start([work = task.work, state = State{m_text, m_request}](
                       const Context &context) { return work(state, context); },
                   [this, task, base = m_text](const Outcome<std::function<void()>> &outcome) {
                       // Typing and undoing do not wait their turn, so work on an older text is done again.
                       if (!task.readsText || base == m_text) {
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
        [text = m_text, request = m_request, suggestions = m_suggestions, previous = m_mapping](
            const Context &context) { return planText(text, request, suggestions, previous, context); },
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
