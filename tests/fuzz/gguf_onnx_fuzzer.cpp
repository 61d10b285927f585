#include "core/formats/gguf/entries.h"
#include "core/formats/gguf/gguf.h"
#include "core/formats/onnx/onnx.h"
#include "tests/fuzz/read_in_memory.h"

#include <filesystem>
#include <fstream>

using namespace tensorgraft;
using namespace tensorgraft::fuzzing;

namespace {

/// Holds external data for ONNX models to point into.
FolderPtr dataFolder()
{
    static const FolderPtr folder = [] {
        const std::filesystem::path path = std::filesystem::temp_directory_path() / "tensorgraft-onnx-fuzzer";
        std::filesystem::create_directories(path);
        std::ofstream(path / "data") << std::string(4096, 'x');
        return std::make_shared<Folder>(path);
    }();
    return folder;
}

} // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t *data, std::size_t size)
{
    const Input input = inputInMemory(data, size, dataFolder());
    exercise(ggufFormat(), input);
    succeeds([&] {
        const auto entries = gguf::entriesOf(Checkpoint(ggufFormat().read(input)));
        for (const gguf::Entry &entry : entries->all())
            entry.value();
    });
    exercise(onnxFormat(), input);
    return 0;
}
