#include "widgets/window/welcome_page.h"

#include "widgets/common/actions.h"
#include "widgets/common/file_dialogs.h"
#include "widgets/common/plain_text.h"
#include "widgets/document/document.h"
#include "widgets/window/file_commands.h"
#include "widgets/window/recent_files.h"

#include <QApplication>
#include <QGridLayout>
#include <QLabel>
#include <QPushButton>
#include <QToolButton>

namespace tensorgraft {
namespace {

constexpr int mostRecentShown = 6;

QLayout *makeHeading()
{
    auto *logo = new QLabel;
    logo->setPixmap(QApplication::windowIcon().pixmap(56));
    QLabel *title = plainLabel("Tensorgraft");
    QFont large = title->font();
    large.setPointSizeF(large.pointSizeF() * 2.2);
    title->setFont(large);
    auto *heading = new QGridLayout;
    heading->setHorizontalSpacing(14);
    heading->setVerticalSpacing(0);
    heading->addWidget(logo, 0, 0, 2, 1);
    heading->addWidget(title, 0, 1);
    heading->addWidget(plainLabel(WelcomePage::tr(
                           "Inspect, edit and compare checkpoints, and move weights into another model.")),
                       1, 1);
    heading->setColumnStretch(1, 1);
    return heading;
}

} // namespace

WelcomePage::WelcomePage(Document &document, FileCommands &files, QAction *verify, QWidget *parent)
    : QWidget(parent)
{
    setAutoFillBackground(true);
    setBackgroundRole(QPalette::Base);
    auto *ways = new QGridLayout;
    ways->setHorizontalSpacing(14);
    ways->setVerticalSpacing(8);
    ways->setColumnStretch(1, 1);
    const auto addWay = [ways](QAction *action, const QString &explanation) {
        auto *button = new QPushButton(action->text().remove('&'));
        button->setMinimumHeight(button->sizeHint().height() + 8);
        button->setMinimumWidth(button->sizeHint().width() + 24);
        connect(button, &QPushButton::clicked, action, &QAction::trigger);
        QLabel *label = faintLabel(explanation);
        ways->addWidget(button, ways->rowCount(), 0);
        ways->addWidget(label, ways->rowCount() - 1, 1);
        return label;
    };
    addWay(files.openAction(Side::Source), tr("The checkpoint that holds the weights."));
    addWay(files.openFolderAction(), tr("A Hugging Face model, or any checkpoint in shards."));
    QLabel *target = addWay(files.openAction(Side::Target),
                            tr("The model to fill or to compare with. Without one, you edit the source."));
    addWay(verify, tr("Run two models and compare their outputs, or train one on the other's."));
    addWay(files.demoAction(), tr("Two small models to link, prove and repair."));
    connect(&document, &Document::pathsChanged, this, [&document, target] {
        if (!document.path(Side::Target).isEmpty())
            target->setText(
                tr("%1 is open, and waits for a source.").arg(shortPath(document.path(Side::Target))));
    });

    auto *column = new QVBoxLayout;
    column->setSpacing(2);
    column->addLayout(makeHeading());
    column->addSpacing(24);
    column->addLayout(ways);
    column->addSpacing(16);
    column->addWidget(faintLabel(tr("Or drop files and folders on this window.")));
    QStringList recent = recentFiles();
    recent.removeIf(isRecipePath);
    if (!recent.isEmpty()) {
        column->addSpacing(20);
        column->addWidget(faintLabel(tr("Recent")));
    }
    for (const QString &path : recent.mid(0, mostRecentShown)) {
        QAction *open = makeAction(
            this, withoutMnemonics(shortPath(path)), {},
            [&files, path] { files.openPaths({path}, Side::Source); }, "open");
        open->setIconText(open->text());
        open->setToolTip(plainToolTip(path));
        column->addWidget(buttonFor(open, true));
    }

    auto *layout = new QGridLayout(this);
    layout->addLayout(column, 1, 1);
    layout->setRowStretch(0, 2);
    layout->setRowStretch(2, 3);
    layout->setColumnStretch(0, 1);
    layout->setColumnStretch(2, 1);
}

} // namespace tensorgraft
