#include "core/jobs/shortcuts.h"

namespace tensorgraft::jobs {

void applyShortcuts(const Options & /*options*/, PlanRequest & /*request*/) {}

} // namespace tensorgraft::jobs
