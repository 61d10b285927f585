#pragma once

#include "widgets/common/message_bar.h"

class QAction;

namespace tensorgraft {

class Document;
struct OutputRequest;

/// The shell command that writes the same bytes. Where it needs the recipe, and that is not saved, it names
/// `recipe.yaml`.
QString commandLineFor(const Document &document, const OutputRequest &output);

/// Puts that command on the clipboard, and returns what to tell the user.
Message copyCommandLine(const Document &document, const OutputRequest &output, QAction *saveRecipe);

} // namespace tensorgraft
