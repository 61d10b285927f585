// A FlatBuffer with the identifier TFL3. A model has subgraphs and buffers, and a subgraph has tensors and
// operators. A tensor whose buffer has bytes is a constant. In a model past 2 GB those follow the FlatBuffer.

#include "core/formats/tflite/tflite.h"

#include "core/base/text.h"
#include "core/formats/tflite/constants.h"

#include <fmt/core.h>

#include <unordered_set>

namespace tensorgraft {
namespace {

using tflite::Extent;
using tflite::Table;

enum ModelField : std::uint8_t {
    Version = 0,
    OperatorCodes = 1,
    Subgraphs = 2,
    Description = 3,
    Buffers = 4,
    Notes = 6
};
enum SubgraphField : std::uint8_t { TensorList = 0, Operators = 3, SubgraphName = 4 };
enum TensorField : std::uint8_t { BufferIndex = 2, TensorName = 3, ExternalBuffer = 10 };
enum BufferField : std::uint8_t { Data = 0, OutsideOffset = 1, OutsideSize = 2 };
enum OperatorField : std::uint8_t {
    CodeIndex = 0,
    Inputs = 1,
    OptionsType = 3,
    Options = 4,
    CustomOptions = 5,
    LargeOptionsSize = 10
};
constexpr int customCodeField = 1;
constexpr int noteNameField = 0;
constexpr int fullyConnectedOptions = 8;
constexpr int weightsFormatField = 1;

constexpr std::int64_t maxEntries = 1'000'000;
/// The name of a fused tensor joins those of all its parts.
constexpr std::int64_t maxNameBytes = 1 << 20;
constexpr std::int64_t maxBytesOfNames = 256 << 20;
/// Settings are shorter. A compiler for an accelerator puts the whole model there.
constexpr std::uint64_t longestPlainOptions = 4096;

bool recognises(const Input &input)
{
    return input.head.size() >= 8 && input.head.compare(4, 4, "TFL3") == 0;
}

class LiteReader {
public:
    explicit LiteReader(const Input &input)
        : m_file(tflite::flatBufferOf(input.bytes, input.context)), m_model(Table::root(m_file)),
          m_buffers(m_model.vector(Buffers))
    {
    }

    Contents read()
    {
        if (const auto version = m_model.number<std::uint32_t>(Version); version != 3)
            throw Error(fmt::format("it is a TFLite model of version {}, and only 3 is read", version));
        if (std::string description = textOf(m_model, Description); !description.empty())
            m_contents.metadata.emplace_back("description", std::move(description));
        forEach(m_model, Notes, [&](const Table &note, std::int64_t /*index*/) {
            if (textOf(note, noteNameField) == "COMPRESSION_METADATA")
                throw Error("its weights are compressed for TFLite Micro, which cannot be decoded");
        });
        forEach(m_model, Subgraphs, [&](const Table &subgraph, std::int64_t index) {
            const std::string name = textOf(subgraph, SubgraphName);
            addSubgraph(subgraph,
                        index == 0 ? "" : (name.empty() ? fmt::format("subgraph_{}", index) : name) + '/');
        });
        if (!m_compiledOperator.empty()) {
            m_contents.problem(
                "left_out",
                fmt::format("its custom operator '{}' has data of its own, which may be weights and "
                            "cannot be read; use the model from before it was compiled",
                            printable(m_compiledOperator)));
        }
        m_contents.tree = mapNode(std::move(m_children));
        return std::move(m_contents);
    }

private:
    void forEach(const Table &holder, int field,
                 const std::function<void(const Table &, std::int64_t)> &visit)
    {
        const Extent tables = holder.vector(field);
        m_entries += tables.count;
        if (m_entries > maxEntries)
            throw Error(fmt::format("it has more than {} tensors and operators", maxEntries));
        for (std::int64_t i = 0; i < tables.count; ++i)
            visit(holder.element(tables, i), i);
    }

    /// Tables can share one long name.
    std::string charged(std::string text)
    {
        m_nameBytes += std::ssize(text);
        if (m_nameBytes > maxBytesOfNames)
            throw Error("its names are over the limit of 256 MiB");
        return text;
    }

    std::string textOf(const Table &table, int field) { return charged(table.text(field, maxNameBytes)); }

    /// Returns the tensors that lie in the order in which one kernel wants them.
    std::unordered_set<std::int64_t> readOperators(const Table &subgraph)
    {
        std::unordered_set<std::int64_t> shuffled;
        forEach(subgraph, Operators, [&](const Table &op, std::int64_t /*index*/) {
            if (op.number<std::uint8_t>(OptionsType) == fullyConnectedOptions) {
                const std::optional<Table> options = op.table(Options);
                const std::vector<std::int64_t> inputs = op.integers(Inputs, 8);
                if (options && options->number<std::uint8_t>(weightsFormatField) != 0 && inputs.size() > 1)
                    shuffled.insert(inputs[1]);
            }
            const std::uint64_t ownBytes = op.vector(CustomOptions, 1).count;
            if (std::max(ownBytes, op.number<std::uint64_t>(LargeOptionsSize)) > longestPlainOptions) {
                const Table code =
                    m_model.element(m_model.vector(OperatorCodes), op.number<std::uint32_t>(CodeIndex));
                m_compiledOperator = textOf(code, customCodeField);
            }
        });
        return shuffled;
    }

    Extent dataOf(const Table &tensor) const
    {
        const std::int64_t index = tensor.number<std::uint32_t>(BufferIndex);
        if (index == 0 && m_buffers.count == 0)
            return {};
        const Table buffer = m_model.element(m_buffers, index);
        const Extent outside{buffer.number<std::int64_t>(OutsideOffset),
                             buffer.number<std::int64_t>(OutsideSize)};
        // The converter leaves 1 where it has placed nothing.
        if (outside.offset == 0 || outside.offset == 1)
            return buffer.vector(Data, 1);
        m_file.file()->requireRange(outside.offset, outside.count, "a buffer");
        return outside;
    }

    void addSubgraph(const Table &subgraph, const std::string &prefix)
    {
        const std::unordered_set<std::int64_t> shuffled = readOperators(subgraph);
        forEach(subgraph, TensorList, [&](const Table &tensor, std::int64_t index) {
            const Extent data = dataOf(tensor);
            const bool isExternal = tensor.number<std::uint32_t>(ExternalBuffer) != 0;
            if (data.count == 0 && !isExternal && !tflite::isSparse(tensor))
                return;
            const std::string name = textOf(tensor, TensorName);
            std::string key = charged(prefix + (name.empty() ? fmt::format("tensor_{}", index) : name));
            while (!m_keys.insert(key).second)
                key = charged(fmt::format("{}_{}", key, index));
            try {
                TensorPtr values = isExternal ? tflite::undecodedConstant(tensor, "an external buffer")
                                   : shuffled.contains(index)
                                       ? tflite::undecodedConstant(tensor, "shuffled weights")
                                       : tflite::constantOf(tensor, data, m_file.file());
                m_children.push_back({{key}, tensorNode(std::move(values))});
            } catch (const FileError &) {
                throw;
            } catch (const Error &error) {
                throw Error(fmt::format("'{}': {}", printable(key), error.what()));
            }
        });
    }

    PagedCopy m_file;
    Table m_model;
    Extent m_buffers;
    Contents m_contents{.format = "tflite", .nests = false, .orderHasMeaning = false};
    std::vector<Child> m_children;
    std::unordered_set<std::string> m_keys;
    std::string m_compiledOperator;
    std::int64_t m_entries = 0;
    std::int64_t m_nameBytes = 0;
};

} // namespace

Format tfliteFormat()
{
    return {.name = "tflite", .recognises = recognises, .read = [](const Input &input) {
                return LiteReader(input).read();
            }};
}

} // namespace tensorgraft
