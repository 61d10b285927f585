#include "widgets/plots/export.h"

#include "core/jobs/save.h"
#include "widgets/jobs/input_holder.h"
#include "widgets/jobs/job_runner.h"

#include <QAction>
#include <QBuffer>
#include <QClipboard>
#include <QFileDialog>
#include <QGuiApplication>
#include <QMessageBox>

namespace tensorgraft {
namespace {

void writeInBackground(QWidget *owner, const QString &path, const std::function<QByteArray()> &content)
{
    const auto *holder = dynamic_cast<const InputHolder *>(owner->window());
    auto *runner = new JobRunner(owner);
    runner->start(
        [path, content,
         inputs = holder ? holder->inputFiles() : jobs::InputFiles()](const Context & /*context*/) {
            jobs::saveFile(path.toStdString(), content().toStdString(), true, inputs);
            return true;
        },
        [owner, runner](const Outcome<bool> &outcome) {
            runner->deleteLater();
            if (outcome.value)
                return;
            auto *box = new QMessageBox(QMessageBox::Warning, QObject::tr("Export failed"), {},
                                        QMessageBox::Ok, owner);
            box->setTextFormat(Qt::PlainText);
            box->setText(outcome.error);
            box->setAttribute(Qt::WA_DeleteOnClose);
            box->open();
        });
}

} // namespace

void exportFile(QWidget *owner, const QString &suggestedName, std::function<QByteArray()> content)
{
    const QString suffix = QFileInfo(suggestedName).suffix();
    auto *dialog = new QFileDialog(owner, QObject::tr("Export as %1").arg(suffix.toUpper()), {},
                                   QObject::tr("%1 files (*.%2)").arg(suffix.toUpper(), suffix));
    dialog->setAcceptMode(QFileDialog::AcceptSave);
    dialog->setDefaultSuffix(suffix);
    dialog->selectFile(suggestedName);
    dialog->setAttribute(Qt::WA_DeleteOnClose);
    QObject::connect(dialog, &QFileDialog::fileSelected, owner,
                     [owner, content = std::move(content)](const QString &path) {
                         writeInBackground(owner, path, content);
                     });
    dialog->open();
}

void exportPicture(QWidget *widget)
{
    exportFile(widget, "plot.png", [image = widget->grab().toImage()] {
        QBuffer buffer;
        image.save(&buffer, "PNG");
        return buffer.data();
    });
}

void addPictureActions(QWidget *widget)
{
    auto *copy = new QAction(QObject::tr("&Copy Picture"), widget);
    auto *save = new QAction(QObject::tr("&Export as PNG…"), widget);
    QObject::connect(copy, &QAction::triggered, widget,
                     [widget] { QGuiApplication::clipboard()->setPixmap(widget->grab()); });
    QObject::connect(save, &QAction::triggered, widget, [widget] { exportPicture(widget); });
    widget->addActions({copy, save});
    widget->setContextMenuPolicy(Qt::ActionsContextMenu);
}

} // namespace tensorgraft
