#include "tests/widgets/workbench.h"

#include "core/engine/conversion.h"
#include "widgets/map/key_drag.h"

#include <QAbstractButton>
#include <QAbstractItemModelTester>
#include <QAction>
#include <QApplication>
#include <QDropEvent>
#include <QLineEdit>
#include <QMenu>
#include <QMimeData>
#include <QtTest/qtest.h>
#include <QtTest/qtestkeyboard.h>

namespace tensorgraft::testing {
namespace {

constexpr int patienceMs = 120'000;

void require(bool holds, const QString &what)
{
    if (!holds)
        throw std::runtime_error(what.toStdString());
}

} // namespace

void isolateSettings(const QTemporaryDir &home)
{
    qputenv("XDG_CONFIG_HOME", home.path().toUtf8());
    qputenv("XDG_DATA_HOME", home.path().toUtf8());
    QCoreApplication::setOrganizationName("tensorgraft");
}

void writeCheckpoint(const QString &path, const CheckpointPtr &checkpoint)
{
    const Plan plan = makePlan({.sources = {{checkpoint}}, .sourceRoot = std::string(wholeFile)});
    runConversion(prepareConversion(plan, {path.toStdString(), true}));
}

Workbench::Workbench() : window(document)
{
    window.setWindowState(Qt::WindowNoState);
    window.resize(1500, 1000);
    window.show();
}

Workbench::Workbench(const NamedTensors &source, const NamedTensors &target) : Workbench()
{
    writeCheckpoint(path("source.safetensors"), checkpointOf(source));
    document.open(Side::Source, path("source.safetensors"));
    if (!target.empty()) {
        writeCheckpoint(path("target.safetensors"), checkpointOf(target));
        document.open(Side::Target, path("target.safetensors"));
    }
    settle();
}

void Workbench::settle()
{
    const auto isBusy = [](const Workspace *tab) { return tab->document().isBusy(); };
    require(QTest::qWaitFor([&] { return std::ranges::none_of(window.workspaces(), isBusy); }, patienceMs),
            "a document stays busy");
    QTest::qWait(1);
}

void Workbench::attachModelTesters()
{
    for (QAbstractItemView *view : window.findChildren<QAbstractItemView *>()) {
        if (view->model() && !view->accessibleName().isEmpty())
            new QAbstractItemModelTester(view->model(), view);
    }
}

void Workbench::setRecipe(const std::string &text)
{
    document.typeText(text);
    settle();
}

int Workbench::idOf(Side side, const std::string &key) const
{
    const KeyTree &tree = document.mapping()->tree(side);
    const int id = std::max({tree.findLeaf(key), tree.findLike({key, KeyNode::Kind::Group}),
                             tree.findLike({key, KeyNode::Kind::Value, KeyNode::Section::Outside}),
                             tree.findLike({key, KeyNode::Kind::Value, KeyNode::Section::Meta})});
    require(id > 0, "no row " + QString::fromStdString(key));
    return id;
}

Status Workbench::statusOf(Side side, const std::string &key) const
{
    return document.mapping()->side(side).rows[idOf(side, key)].status;
}

void Workbench::select(Side side, const std::vector<std::string> &keys)
{
    require(view(side).select(idOf(side, keys.front())), "the row is hidden");
    for (const std::string &key : std::span(keys).subspan(1))
        view(side).selectionModel()->select(view(side).keys().indexOf(idOf(side, key)),
                                            QItemSelectionModel::Select | QItemSelectionModel::Rows);
}

bool Workbench::drop(Side fromSide, const std::vector<std::string> &dragged, Side ontoSide,
                     const std::string &onto)
{
    select(fromSide, dragged);
    const std::unique_ptr<QMimeData> data(window.findChild<KeyDrag *>()->mimeDataFor(fromSide));
    const QModelIndex row = view(ontoSide).keys().indexOf(idOf(ontoSide, onto));
    view(ontoSide).scrollTo(row);
    const QPoint position = view(ontoSide).visualRect(row).center();
    QDragEnterEvent enter(position, Qt::CopyAction, data.get(), Qt::LeftButton, {});
    QDropEvent release(position, Qt::CopyAction, data.get(), Qt::LeftButton, {});
    QApplication::sendEvent(view(ontoSide).viewport(), &enter);
    QApplication::sendEvent(view(ontoSide).viewport(), &release);
    settle();
    return release.isAccepted();
}

QAction *Workbench::action(const QString &text) const
{
    // Those of the current tab come first.
    QList<QAction *> all = window.workspace().findChildren<QAction *>();
    for (const QWidget *widget : window.workspace().findChildren<QWidget *>())
        all += widget->actions();
    all += window.findChildren<QAction *>();
    for (const QWidget *widget : window.findChildren<QWidget *>())
        all += widget->actions();
    const auto found = std::ranges::find_if(all, [&](const QAction *each) {
        return each->text().remove('&') == text && each->isEnabled() && !each->menu();
    });
    require(found != all.end(), "no enabled action " + text);
    return *found;
}

void Workbench::trigger(const QString &text)
{
    action(text)->trigger();
    settle();
}

QWidget *Workbench::find(const QString &name) const
{
    for (QWidget *widget : window.findChildren<QWidget *>()) {
        const auto *button = qobject_cast<QAbstractButton *>(widget);
        if (widget->isVisible() && (widget->accessibleName() == name ||
                                    (button && button->text().remove('&') == name && button->isEnabled())))
            return widget;
    }
    return nullptr;
}

void Workbench::click(const QString &button)
{
    require(QTest::qWaitFor([&] { return qobject_cast<QAbstractButton *>(find(button)) != nullptr; },
                            patienceMs / 10),
            "no button " + button);
    qobject_cast<QAbstractButton *>(find(button))->click();
    settle();
}

void Workbench::typeInto(const QString &field, const QString &text)
{
    auto *edit = qobject_cast<QLineEdit *>(find(field));
    require(edit != nullptr, "no field " + field);
    edit->selectAll();
    QTest::keyClick(edit, Qt::Key_Delete);
    QTest::keyClicks(edit, text);
}

QString Workbench::textOf(const QString &name) const
{
    const QWidget *widget = find(name);
    return widget ? widget->property("text").toString() : QString();
}

std::vector<float> Workbench::output(const std::string &key) const
{
    const PlannedTensor *planned = document.mapping()->plan.find(key);
    return planned && planned->tensor ? valuesOf(planned->tensor) : std::vector<float>();
}

} // namespace tensorgraft::testing
