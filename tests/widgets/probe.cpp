// A Qt plug-in that lets the tests under Xvfb see where to click. For each line on standard input it
// prints the visible widgets as one line of JSON. It only looks: all input comes from the X server.

#include <QAbstractButton>
#include <QAbstractItemView>
#include <QApplication>
#include <QComboBox>
#include <QGenericPlugin>
#include <QJsonArray>
#include <QJsonDocument>
#include <QJsonObject>
#include <QLabel>
#include <QLineEdit>
#include <QMenu>
#include <QMenuBar>
#include <QPlainTextEdit>
#include <QSocketNotifier>
#include <QTabBar>
#include <QTextEdit>
#include <QWindow>

#include <cstdio>
#include <unistd.h>

namespace {

QJsonObject element(const QWidget &widget, const QRect &rect, QString name, const QString &text, bool enabled)
{
    const QPoint corner = widget.mapToGlobal(rect.topLeft());
    return {{"name", name.remove('&')}, {"text", text},
            {"enabled", enabled},       {"x", corner.x()},
            {"y", corner.y()},          {"width", rect.width()},
            {"height", rect.height()},  {"active", widget.isActiveWindow()}};
}

QString textOf(const QWidget *widget)
{
    if (const auto *label = qobject_cast<const QLabel *>(widget))
        return label->text();
    if (const auto *button = qobject_cast<const QAbstractButton *>(widget))
        return button->text().remove('&');
    if (const auto *field = qobject_cast<const QLineEdit *>(widget))
        return field->text();
    if (const auto *editor = qobject_cast<const QPlainTextEdit *>(widget))
        return editor->toPlainText();
    if (const auto *page = qobject_cast<const QTextEdit *>(widget))
        return page->toPlainText();
    if (const auto *combo = qobject_cast<const QComboBox *>(widget))
        return combo->currentText();
    return widget->isWindow() ? widget->windowTitle() : QString();
}

/// A row is named by its view and its first column, or by its key where it has one.
void addRows(QJsonArray &elements, const QAbstractItemView &view)
{
    const QWidget &viewport = *view.viewport();
    for (int y = 1; y < viewport.height(); ++y) {
        const QModelIndex index = view.indexAt({viewport.width() / 2, y}).siblingAtColumn(0);
        const QRect rect = view.visualRect(index);
        if (!index.isValid() || rect.center().y() >= viewport.height())
            continue;
        const QVariant key = index.data(Qt::UserRole);
        const QString name = (key.typeId() == QMetaType::QString ? key : index.data()).toString();
        QJsonObject row = element(viewport, rect, view.accessibleName() + ": " + name,
                                  index.data(Qt::AccessibleTextRole).toString(), true);
        row["selected"] = view.selectionModel()->isSelected(index);
        elements << row;
        y = std::max(y, rect.bottom());
    }
}

void addParts(QJsonArray &elements, const QWidget *widget)
{
    const auto *menu = qobject_cast<const QMenu *>(widget);
    const auto *menuBar = qobject_cast<const QMenuBar *>(widget);
    for (QAction *action : menu || menuBar ? widget->actions() : QList<QAction *>()) {
        elements << element(*widget, menu ? menu->actionGeometry(action) : menuBar->actionGeometry(action),
                            (menu ? "Item: " : "Menu: ") + action->text(), {}, action->isEnabled());
    }
    if (const auto *tabs = qobject_cast<const QTabBar *>(widget)) {
        for (int tab = 0; tab < tabs->count(); ++tab) {
            if (tabs->isTabVisible(tab))
                elements << element(*tabs, tabs->tabRect(tab), "Tab: " + tabs->tabText(tab), {},
                                    tabs->isTabEnabled(tab));
        }
    }
    if (const auto *view = qobject_cast<const QAbstractItemView *>(widget))
        addRows(elements, *view);
}

QJsonArray visibleElements()
{
    QJsonArray elements;
    for (const QWidget *widget : QApplication::allWidgets()) {
        // Qt calls a window visible before the X server shows it, and a click then goes to what is below.
        if (!widget->isVisible() || !widget->window()->windowHandle()->isExposed())
            continue;
        QString name = widget->accessibleName();
        if (name.isEmpty())
            name = widget->isWindow() ? "Window: " + QString(widget->metaObject()->className())
                   : widget->inherits("QAbstractButton") ? textOf(widget)
                                                         : QString();
        QJsonObject entry = element(*widget, widget->rect(), name, textOf(widget), widget->isEnabled());
        entry["focused"] = widget->isWindow() ? widget->isActiveWindow() : widget->hasFocus();
        elements << entry;
        addParts(elements, widget);
    }
    return elements;
}

} // namespace

class ProbePlugin : public QGenericPlugin {
    Q_OBJECT
    Q_PLUGIN_METADATA(IID QGenericPluginFactoryInterface_iid FILE "probe.json")

public:
    QObject *create(const QString & /*name*/, const QString & /*specification*/) override
    {
        auto *requests = new QSocketNotifier(STDIN_FILENO, QSocketNotifier::Read);
        connect(requests, &QSocketNotifier::activated, requests, [requests] {
            char request = 0;
            if (::read(STDIN_FILENO, &request, 1) != 1) {
                requests->setEnabled(false);
                return;
            }
            std::puts(QJsonDocument(visibleElements()).toJson(QJsonDocument::Compact).constData());
            std::fflush(stdout);
        });
        return requests;
    }
};

#include "probe.moc"
