#include "core/run/export/handed_graph.h"

#include "core/base/json.h"
#include "core/io/file.h"
#include "core/run/export/description.h"
#include "core/run/program/functional.h"

namespace tensorgraft {

bool isHandedGraph(const std::string &path)
{
    return path.ends_with(".tgraph");
}

ProgramPtr openHandedGraph(const std::string &path)
{
    constexpr std::int64_t maxDescriptionBytes = std::int64_t{1} << 30;
    const std::string text = readSmallFile(path, maxDescriptionBytes);
    const FilePtr data = File::open(path + ".bin");
    try {
        const Value described = parseJson(text);
        const KeyedTensors tensors =
            tensorsOfTable(described.at("tensors"), described.at("ties"), data, path);
        const auto weights = std::make_shared<Checkpoint>(contentsOf(within(tensors, weightsKey)), path);
        Program program =
            programFrom(path, described.at("graph"), tensors, Rooted(weights, {std::string(wholeFile)}));
        makeFunctional(program.graph);
        widenToFloat32(program.graph);
        return std::make_shared<Program>(std::move(program));
    } catch (const Error &error) {
        throw FileError(path, error.what());
    }
}

} // namespace tensorgraft
