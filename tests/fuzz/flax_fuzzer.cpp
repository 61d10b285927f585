#include "core/formats/flax/flax.h"
#include "core/formats/hdf5/hdf5_format.h"
#include "core/formats/shapes/shapes.h"
#include "tests/fuzz/read_in_memory.h"

using namespace tensorgraft;
using namespace tensorgraft::fuzzing;

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t *data, std::size_t size)
{
    const Input input = inputInMemory(data, size);
    exercise(shapesFormat(), input);
    exercise(flaxFormat(), input);
    // msgpack makes odd trees of every kind, which suits the writers too.
    succeeds([&] {
        const Checkpoint checkpoint(flaxFormat().read(input));
        flaxFormat().check(checkpoint);
        hdf5Format().check(checkpoint);
    });
    return 0;
}
