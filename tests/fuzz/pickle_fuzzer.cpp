#include "core/formats/distributed/distributed.h"
#include "core/formats/pickle/plain_pickle.h"
#include "core/formats/pytorch/legacy.h"
#include "tests/fuzz/read_in_memory.h"

#include <filesystem>
#include <fstream>

namespace {

/// Holds a shard for the metadata of a distributed checkpoint to point into.
tensorgraft::FolderPtr shardFolder()
{
    static const std::filesystem::path folder = [] {
        std::filesystem::path path = std::filesystem::temp_directory_path() / "tensorgraft-pickle-fuzzer";
        std::filesystem::create_directories(path);
        std::ofstream(path / "__0_0.distcp") << std::string(1 << 16, 'x');
        return path;
    }();
    return std::make_shared<tensorgraft::Folder>(folder);
}

} // namespace

using namespace tensorgraft;
using namespace tensorgraft::fuzzing;

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t *data, std::size_t size)
{
    const Input input = inputInMemory(data, size, shardFolder());
    exercise(plainPickleFormat(), input);
    exercise(compressedPickleFormat(), input);
    exercise(pytorch::legacyFormat(), input);
    exercise(distributedFormat(), input);
    return 0;
}
