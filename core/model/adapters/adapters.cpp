#include "core/model/adapters/adapters.h"

namespace tensorgraft {

void addAdaptedWeights(Composites & /*composites*/, const Checkpoint & /*checkpoint*/,
                       const ModelFolder & /*folder*/, const Context & /*context*/)
{
}

} // namespace tensorgraft
