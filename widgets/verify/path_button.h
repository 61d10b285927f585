#pragma once

#include <QString>
#include <string>

class QLineEdit;
class QToolButton;

namespace tensorgraft {

enum class PathKind {
    File,
    /// A file or a folder.
    Weights,
    /// The same, and a Python file gets the name of a function.
    Model,
};

/// Fills the field from a file dialog. `name` titles that.
QToolButton *pathButtonFor(QLineEdit *field, const QString &name, PathKind kind);

/// Without the spaces around it, and with `~/` spelled out.
std::string typedPath(const QString &typed);

} // namespace tensorgraft
