#include "core/model/encodings/encodings.h"

#include "core/model/encodings/finders.h"

namespace tensorgraft {

Composites findEncodedWeights(const Checkpoint &checkpoint, const ModelFolder &folder, const Context &context)
{
    using namespace encodings;
    Search search(checkpoint, folder, context);
    // Those that describe themselves come before those that are known by names alone.
    for (const auto find : {findTorchao, findBitsandbytes, findComfy, findUndecodable, findQuanto, findGptq,
                            findPackedIntegers, findFloat4, findScaled, findLeftovers, findReparametrised})
        find(search);
    return search.finish();
}

} // namespace tensorgraft
