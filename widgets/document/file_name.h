#pragma once

#include <QString>

namespace tensorgraft {

class Checkpoint;

/// The last name in its path, ready to be shown.
QString fileNameOf(const Checkpoint &checkpoint);

} // namespace tensorgraft
