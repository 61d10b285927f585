// The input is a folder: for each file a marker, its name, a newline and its bytes.
#include "tests/fuzz/read_in_memory.h"

#include <unistd.h>

#include <filesystem>
#include <fstream>

using namespace tensorgraft;
using namespace tensorgraft::fuzzing;

namespace {

namespace fs = std::filesystem;

constexpr std::string_view marker = "\n=FILE=";

void writeFiles(const fs::path &folder, const std::string &whole)
{
    for (std::size_t at = whole.find(marker), next = 0; at != std::string::npos; at = next) {
        at += marker.size();
        next = whole.find(marker, at);
        const std::string file = whole.substr(at, next - at);
        std::string name = file.substr(0, file.find('\n'));
        const std::string bytes = file.substr(std::min(name.size() + 1, file.size()));
        std::ranges::replace(name, '/', '_');
        std::ofstream(folder / name, std::ios::binary) << bytes;
    }
}

} // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t *data, std::size_t size)
{
    const fs::path folder =
        fs::temp_directory_path() / ("tensorgraft-training-fuzzer-" + std::to_string(getpid()));
    fs::create_directories(folder);
    writeFiles(folder, std::string(data, data + size));
    const Input input = inputAt(folder, {});
    const Format *format = nullptr;
    if (succeeds([&] { format = detectFormat(input); }) && format)
        exercise(*format, input);
    fs::remove_all(folder);
    return 0;
}
