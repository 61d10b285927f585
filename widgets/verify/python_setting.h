#pragma once

#include <QString>

// The interpreter that builds models, for every view and every session.
namespace tensorgraft {

/// Empty until the user has named one.
QString rememberedPython();
void rememberPython(const QString &python);
/// The remembered one, or else the command line's default.
QString suggestedPython();

} // namespace tensorgraft
