#include "widgets/edit/tensor_exporter.h"

#include "core/jobs/save.h"
#include "widgets/common/actions.h"
#include "widgets/common/file_dialogs.h"
#include "widgets/common/plain_text.h"
#include "widgets/document/document.h"
#include "widgets/map/key_view.h"
#include "widgets/map/map_view.h"

#include <QClipboard>
#include <QGuiApplication>

namespace tensorgraft {
namespace {

const char *const topic = "Export";

/// From the right tree, what the recipe makes for that key if it makes anything.
TensorPtr currentTensor(const MapView &map)
{
    const PlannedTensor *planned =
        map.activeView().keys().side() == Side::Target ? map.currentOutput() : nullptr;
    const TensorPtr tensor = planned             ? planned->tensor
                             : map.currentNode() ? map.currentNode()->tensor
                                                 : nullptr;
    return tensor && tensor->hasData() ? tensor : nullptr;
}

CheckpointPtr alone(const std::string &key, const TensorPtr &tensor)
{
    return std::make_shared<Checkpoint>(
        Contents{.tree = mapNode({{{key}, tensorNode(tensor)}}), .nests = false});
}

Message messageFor(const Outcome<jobs::Result> &outcome, const QString &path)
{
    const Diagnostics &diagnostics = outcome.value ? outcome.value->diagnostics : Diagnostics();
    const QString first =
        diagnostics.empty() ? outcome.error : QString::fromStdString(diagnostics.front().message);
    if (!outcome.value || !outcome.value->ok())
        return {Message::Tone::Error, asSentence(TensorExporter::tr("Nothing was exported"), first)};
    const QString done = asSentence(TensorExporter::tr("Exported"), path);
    if (countWith(Diagnostic::Severity::Warning, diagnostics) == 0)
        return {Message::Tone::Good, done};
    return {Message::Tone::Warning, done + ' ' + asSentence(TensorExporter::tr("Warning"), first)};
}

} // namespace

TensorExporter::TensorExporter(Document &document, MapView &map, Notices &notices)
    : QObject(&map), m_document(document), m_map(map), m_notices(notices),
      m_export(makeAction(this, tr("E&xport Tensor…"), {}, [this] { exportCurrent(); })),
      m_copyKey(makeAction(this, tr("Copy &Key"), QKeySequence::Copy, [this] {
          QGuiApplication::clipboard()->setText(QString::fromStdString(m_map.currentNode()->key));
      }))
{
    m_copyKey->setShortcutContext(Qt::WidgetShortcut);
    for (const Side side : {Side::Source, Side::Target})
        map.view(side).addAction(m_copyKey);
    const auto enable = [this] {
        m_export->setEnabled(currentTensor(m_map) && !m_writer.isRunning());
        m_copyKey->setEnabled(m_map.currentNode() != nullptr);
    };
    connect(&map, &MapView::currentChanged, this, enable);
    connect(&m_writer, &JobRunner::runningChanged, this, enable);
    enable();
}

void TensorExporter::exportCurrent()
{
    const std::string key = m_map.currentNode()->key;
    const auto write = [this, key, tensor = currentTensor(m_map), inputs = m_document.inputFiles(),
                        allow = m_document.mapping()->request.recipe.allow](const QString &path) {
        m_notices.post(topic,
                       {Message::Tone::Plain,
                        tr("Exporting %1…").arg(displayText(key)),
                        {{tr("Cancel"), [this] { m_writer.cancel(); }}}},
                       false);
        const jobs::SaveRequest request{alone(key, tensor), {path.toStdString(), true}, inputs, allow};
        m_writer.start(
            [request, device = m_document.device()](Context context) {
                context.device = device;
                return jobs::run(request, context);
            },
            [this, path](const Outcome<jobs::Result> &outcome) {
                m_notices.post(topic, messageFor(outcome, path));
            });
    };
    chooseOutput(&m_map, tr("Export Tensor"), displayText(key).replace('/', '.') + ".safetensors", true,
                 write);
}

} // namespace tensorgraft
