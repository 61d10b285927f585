#include "core/engine/rewritten_files.h"

namespace tensorgraft {

void rewriteFiles(const Plan & /*plan*/, FileTexts & /*files*/, Diagnostics & /*diagnostics*/) {}

} // namespace tensorgraft
