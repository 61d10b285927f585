#pragma once

#include "tests/support/tensors.h"
#include "widgets/document/document.h"
#include "widgets/map/key_view.h"
#include "widgets/map/map_view.h"
#include "widgets/window/main_window.h"
#include "widgets/window/workspace.h"

#include <QTemporaryDir>

#define VERIFY_SHOWS(bench, name, part)                                                                      \
    QTRY_VERIFY2_WITH_TIMEOUT((bench).textOf(name).contains(part), qPrintable((bench).textOf(name)), 30'000)

namespace tensorgraft::testing {

/// Keeps settings and recovery files away from the user's. Call it before the first window is made.
void isolateSettings(const QTemporaryDir &home);

/// Writes a checkpoint in the format that the extension picks.
void writeCheckpoint(const QString &path, const CheckpointPtr &checkpoint);

/// A whole window on files in a temporary folder.
class Workbench {
public:
    Workbench();
    /// Without `target`, the window is an editor.
    Workbench(const NamedTensors &source, const NamedTensors &target = {});

    QString path(const QString &name) const { return m_folder.filePath(name); }
    /// Waits until the window shows all that was asked for.
    void settle();
    void setRecipe(const std::string &text);
    /// From now on, a model of any named view that breaks Qt's rules fails the test.
    void attachModelTesters();

    KeyView &view(Side side) const { return window.map().view(side); }
    /// Of a leaf or a group.
    int idOf(Side side, const std::string &key) const;
    Status statusOf(Side side, const std::string &key) const;
    /// As clicks with Ctrl do.
    void select(Side side, const std::vector<std::string> &keys);
    /// Sends the events of a drag, which cannot be started offscreen. Returns whether the drop was taken.
    bool drop(Side fromSide, const std::vector<std::string> &dragged, Side ontoSide, const std::string &onto);

    /// By their text without `&`, or by their accessible name. These settle afterwards.
    void trigger(const QString &text);
    void click(const QString &button);
    void typeInto(const QString &field, const QString &text);
    QAction *action(const QString &text) const;
    /// Null when no such widget is visible.
    QWidget *find(const QString &name) const;
    QString textOf(const QString &name) const;

    /// What the plan makes for an output key; empty when it makes nothing.
    std::vector<float> output(const std::string &key) const;
    const std::vector<Rule> &rules() const { return document.mapping()->request.recipe.rules; }

private:
    QTemporaryDir m_folder;

public:
    Document document;
    MainWindow window;
};

} // namespace tensorgraft::testing
