#include "core/model/encodings/encodings.h"

namespace tensorgraft {

Composites findEncodedWeights(const Checkpoint & /*checkpoint*/, const ModelFolder & /*folder*/,
                              const Context & /*context*/)
{
    return {};
}

} // namespace tensorgraft
