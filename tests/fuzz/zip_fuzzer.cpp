#include "core/formats/containers/zip/zip_archive.h"
#include "core/formats/numpy/numpy.h"
#include "core/formats/open/accidents.h"
#include "tests/fuzz/read_in_memory.h"

using namespace tensorgraft;
using namespace tensorgraft::fuzzing;

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t *data, std::size_t size)
{
    const Input input = inputInMemory(data, size);
    succeeds([&] {
        const ZipArchive zip(input.bytes);
        for (const ZipMember &member : zip.members()) {
            const ByteSourcePtr bytes = zip.open(member);
            const std::int64_t length = std::min<std::int64_t>(bytes->size(), 5000);
            bytes->readText(bytes->size() - length, length);
            bytes->readText(0, length);
        }
    });
    exercise(pytorch::zipFormat(), input);
    exercise(numpy::npzFormat(), input);
    succeeds([&] { whyUnreadable(input); });
    return 0;
}
