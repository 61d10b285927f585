#include "core/formats/gguf/writer.h"

#include "core/formats/containers/little_endian.h"
#include "core/formats/gguf/entries.h"
#include "core/formats/gguf/tensor_types.h"
#include "core/formats/output_checks.h"
#include "core/formats/output_file.h"

#include <fmt/core.h>

#include <ranges>

namespace tensorgraft::gguf {
namespace {

constexpr std::uint32_t version = 3;
constexpr const char *alignmentKey = "general.alignment";

/// Nothing for one that llama.cpp refuses.
std::optional<std::int64_t> alignmentOf(const Entries *entries)
{
    const Entry *entry = entries ? entries->find(alignmentKey) : nullptr;
    if (!entry)
        return 32;
    const std::int64_t bytes = entry->type == ValueType::U32 ? entry->value().asInteger() : 0;
    return std::has_single_bit(std::uint64_t(bytes)) && bytes <= 1 << 30 ? std::optional(bytes)
                                                                         : std::nullopt;
}

} // namespace

bool holds(const Node &leaf)
{
    return isTensorOfNumbers(leaf) || (leaf.tensor && storedFormOf(leaf.tensor));
}

Diagnostics check(const Checkpoint &output)
{
    LossList losses;
    for (const Item &item : output.items()) {
        if (!holds(*item.node)) {
            losses.leftOut(item.key, *item.node, "GGUF holds only tensors of numbers, so these are left out");
            continue;
        }
        const std::optional<StoredForm> stored = storedFormOf(item.tensor());
        if (!stored)
            addUnsupportedDType(losses, item.key, item.tensor()->dtype(), "GGUF");
        else if (stored->bytes == item.tensor())
            addIfDecoded(losses, item.key, *item.tensor());
        addIfStripped(losses, item.key, *item.node);
    }
    if (!alignmentOf(entriesOf(output).get()))
        losses.unsupported(alignmentKey, "this entry must be a power of two, stored as a uint32");
    return losses.diagnostics();
}

void write(const Checkpoint &output, OutputFile &file)
{
    const std::shared_ptr<const Entries> entries = entriesOf(output);
    const std::optional<std::int64_t> alignment = alignmentOf(entries.get());
    if (!alignment)
        throw Error(fmt::format("its {} is no power of two", alignmentKey));
    const auto aligned = [step = *alignment](std::int64_t offset) {
        return checkedAdd(offset, step - 1) / step * step;
    };

    std::string records;
    std::vector<Placement> placements;
    std::int64_t end = 0;
    for (const Item &item : output.items()) {
        const std::optional<StoredForm> stored = item.isTensor() ? storedFormOf(item.tensor()) : std::nullopt;
        if (!stored)
            continue;
        const Shape &shape = item.tensor()->shape();
        appendString(records, item.key);
        appendNumber<std::uint32_t>(records, shape.size());
        for (const std::int64_t size : std::views::reverse(shape))
            appendNumber<std::int64_t>(records, size);
        appendNumber<std::uint32_t>(records, stored->type);
        appendNumber<std::int64_t>(records, aligned(end));
        placements.push_back({item.key, stored->bytes, aligned(end)});
        end = checkedAdd(aligned(end), stored->bytes->bytes());
    }

    std::int64_t at = 0;
    const auto put = [&](std::string_view bytes) {
        file.write(at, bytes);
        at += std::ssize(bytes);
    };
    const std::span<const Entry> pairs = entries ? entries->all() : std::span<const Entry>();
    std::string header = "GGUF";
    appendNumber<std::uint32_t>(header, version);
    appendNumber<std::uint64_t>(header, placements.size());
    appendNumber<std::uint64_t>(header, pairs.size());
    put(header);
    for (const Entry &entry : pairs) {
        std::string start;
        appendString(start, entry.name);
        appendNumber<std::uint32_t>(start, static_cast<std::uint32_t>(entry.type));
        put(start);
        put(entry.bytes);
    }
    put(records);

    const std::int64_t data = aligned(at);
    for (Placement &placement : placements)
        placement.offset += data;
    file.writeTensors(placements);
    // ggml reads the last tensor's padding too. What lies before this byte is a hole, and so is zero.
    if (const std::int64_t size = data + aligned(end); size > (end > 0 ? data + end : at))
        file.write(size - 1, std::string(1, '\0'));
}

} // namespace tensorgraft::gguf
