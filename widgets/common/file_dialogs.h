#pragma once

#include <QString>

#include <functional>

class QWidget;

// Each returns at once, and calls back only when a path is chosen. They start in the last folder used.
namespace tensorgraft {

using PathChosen = std::function<void(const QString &path)>;

void chooseCheckpoint(QWidget *parent, const QString &title, bool folder, const PathChosen &chosen);
void chooseOnHub(QWidget *parent, const QString &title, const PathChosen &chosen);
/// Calls back for each of several.
void chooseImages(QWidget *parent, const PathChosen &chosen);
void chooseRecipe(QWidget *parent, const PathChosen &chosen);
void chooseRecipeToSave(QWidget *parent, const QString &suggested, const PathChosen &chosen);
void chooseOutput(QWidget *parent, const QString &title, const QString &suggested, bool confirmsReplacing,
                  const PathChosen &chosen);

bool isRecipePath(const QString &path);
/// For a typed path, which may start with `~/`.
QString withHomeExpanded(QString path);

} // namespace tensorgraft
