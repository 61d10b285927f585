#include "widgets/window/proving.h"

namespace tensorgraft {

void attachProving(Workspace & /*workspace*/) {}

} // namespace tensorgraft
