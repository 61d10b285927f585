#include "core/formats/safetensors/safetensors.h"
#include "tests/fuzz/read_in_memory.h"

using namespace tensorgraft;
using namespace tensorgraft::fuzzing;

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t *data, std::size_t size)
{
    exercise(safetensorsFormat(), inputInMemory(data, size));
    return 0;
}
