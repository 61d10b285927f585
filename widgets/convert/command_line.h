#pragma once

#include "widgets/common/message_bar.h"

class QAction;

namespace tensorgraft {

class Document;

/// The shell command that writes the same bytes. Where the recipe is not saved, it names `recipe.yaml`.
QString commandLineFor(const Document &document, const QString &output);

/// Puts that command on the clipboard, and returns what to tell the user.
Message copyCommandLine(const Document &document, const QString &output, QAction *saveRecipe);

} // namespace tensorgraft
