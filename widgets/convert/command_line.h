#pragma once

#include <QString>

namespace tensorgraft {

class Document;

/// The shell command that writes the same bytes. Where the recipe is not saved, it names `recipe.yaml`.
QString commandLineFor(const Document &document, const QString &output, const QString &device);

} // namespace tensorgraft
