#include "widgets/window/help.h"

#include "core/base/installation.h"
#include "widgets/common/actions.h"
#include "widgets/common/manual_window.h"
#include "widgets/common/message_bar.h"
#include "widgets/common/plain_text.h"
#include "widgets/window/file_commands.h"
#include "widgets/window/main_window.h"
#include "widgets/window/workspace.h"

#include <QMenuBar>

namespace tensorgraft {
namespace {

/// Made of the menus themselves, so that it cannot fall behind them.
QString keysOf(const QMenuBar &bar)
{
    QString text = MainWindow::tr("# Keys\n\n| Menu | Command | Keys |\n|---|---|---|\n");
    for (const QAction *heading : bar.actions()) {
        QString title = "**" + heading->text().remove('&') + "**";
        for (const QAction *action : heading->menu()->actions()) {
            if (!action->shortcut().isEmpty())
                text += QString("| %1 | %2 | `%3` |\n")
                            .arg(std::exchange(title, {}), action->text().remove('&'),
                                 QKeySequence::listToString(action->shortcuts(), QKeySequence::NativeText)
                                     .replace("; ", "`, `"));
        }
    }
    return text;
}

} // namespace

QMenu *makeHelpMenu(MainWindow &window, Notices &notices)
{
    auto *menu = new QMenu(MainWindow::tr("&Help"), &window);
    const auto manual = [&window]() -> ManualWindow & {
        auto *made = window.findChild<ManualWindow *>();
        return made ? *made : *new ManualWindow(&window);
    };
    const auto add = [menu](const QString &text, const std::function<void()> &act,
                            const QKeySequence &keys = {}) {
        menu->addAction(makeAction(menu, text, keys, act));
    };
    add(MainWindow::tr("&Manual"), [manual] { manual().showPage("docs/window.md"); }, Qt::Key_F1);
    add(MainWindow::tr("&Walk-through"), [manual] { manual().showPage("docs/walkthrough.md"); });
    add(MainWindow::tr("&Recipes"), [manual] { manual().showPage("docs/recipes.md"); });
    add(MainWindow::tr("&Ops"), [manual] { manual().showPage("docs/ops.md"); });
    add(MainWindow::tr("&Keys"), [manual, &window] { manual().showText(keysOf(*window.menuBar())); });
    menu->addSeparator();
    add(MainWindow::tr("Try the &Demo"), [&window] { window.workspace().files().demoAction()->trigger(); });
    menu->addSeparator();
    add(MainWindow::tr("&About"), [&notices] {
        notices.post(
            MainWindow::tr("About"),
            {Message::Tone::Plain,
             MainWindow::tr("Tensorgraft %1, on Qt %2. Free software under the GNU GPL, version 3 or later.")
                 .arg(displayText(programVersion()), qVersion())});
    });
    return menu;
}

} // namespace tensorgraft
