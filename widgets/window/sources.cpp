#include "widgets/window/sources.h"

namespace tensorgraft {

void attachSources(Workspace & /*workspace*/) {}

} // namespace tensorgraft
