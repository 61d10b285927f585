// The layout is described in ocdbt.cpp.
#include "core/formats/orbax/ocdbt_writer.h"

#include "core/formats/containers/little_endian.h"
#include "core/formats/orbax/compression.h"
#include "core/formats/orbax/ocdbt.h"

namespace tensorgraft::orbax {
namespace {

constexpr std::string_view dataFile = "d/arrays";
constexpr std::int64_t alignment = 64;

void appendVarints(std::string &out, std::initializer_list<std::int64_t> numbers)
{
    for (std::int64_t number : numbers) {
        for (; number >= 0x80; number >>= 7)
            out += static_cast<char>(number | 0x80);
        out += static_cast<char>(number);
    }
}

void appendFileTable(std::string &out)
{
    appendVarints(out, {1, std::ssize(dataFile), 0});
    out += dataFile;
}

std::string inEnvelope(std::string_view magic, const std::string &body)
{
    std::string out(magic);
    appendNumber<std::uint64_t>(out, magic.size() + 8 + 2 + body.size() + 4);
    appendVarints(out, {0, 0}); // The version, and no compression.
    out += body;
    appendNumber<std::uint32_t>(out, crc32c(*bytesInMemory("the index", out)));
    return out;
}

} // namespace

void DatabaseWriter::add(const std::string &key, std::string text)
{
    const std::int64_t length = std::ssize(text);
    m_values[key] = {std::move(text), 0, length};
}

void DatabaseWriter::add(const std::vector<std::string> &keys, std::int64_t bytesEach, Placement tensor)
{
    m_end = tensor.offset = checkedAdd(m_end, alignment - 1) / alignment * alignment;
    m_placements.push_back(std::move(tensor));
    for (const std::string &key : keys) {
        m_values[key] = {{}, m_end, bytesEach};
        m_end = checkedAdd(m_end, bytesEach);
    }
}

std::string DatabaseWriter::node() const
{
    std::string keyLengths;
    std::string keys;
    std::string lengths;
    std::string kinds;
    std::string files;
    std::string offsets;
    std::string texts;
    for (const auto &[key, value] : m_values) {
        appendVarints(keyLengths, {std::ssize(key)});
        keys += key;
        appendVarints(lengths, {value.length});
        appendVarints(kinds, {value.text.empty() ? 1 : 0});
        texts += value.text;
        if (value.text.empty()) {
            appendVarints(files, {0});
            appendVarints(offsets, {value.offset});
        }
    }
    std::string body(1, '\0'); // The height of a leaf.
    appendFileTable(body);
    appendVarints(body, {std::ssize(m_values)});
    body.append(m_values.size() - 1, '\0'); // No key shares a prefix.
    return inEnvelope(ocdbtNodeMagic, body + keyLengths + keys + lengths + kinds + files + offsets + texts);
}

std::string DatabaseWriter::manifest(std::int64_t nodeBytes) const
{
    constexpr std::int64_t mostInlineBytes = 1024;
    constexpr std::int64_t mostNodeBytes = 100'000'000;
    std::int64_t bytesInFile = 0;
    for (const auto &[key, value] : m_values)
        bytesInFile += value.text.empty() ? value.length : 0;

    std::string body = "tensorgraft ocdb"; // The id.
    // A single manifest, Orbax's limits, the arity of the tree of versions, and no compression.
    appendVarints(body, {0, mostInlineBytes, mostNodeBytes, 4, 0});
    appendFileTable(body);
    // One version: its generation, its root's height and place, its totals and its time.
    appendVarints(body, {1, 1, 0, 0, m_end, nodeBytes, std::ssize(m_values), nodeBytes, bytesInFile});
    appendNumber<std::uint64_t>(body, 1);
    appendVarints(body, {0}); // No earlier versions.
    return inEnvelope(ocdbtManifestMagic, body);
}

void DatabaseWriter::write(const FileMaker &make) const
{
    // Orbax makes no database for a tree without arrays.
    if (m_values.empty())
        return;
    const std::string root = node();
    make(std::string(dataFile), [&](OutputFile &file) {
        file.writeTensors(m_placements);
        file.write(m_end, root);
    });
    make(ocdbtManifest, [&](OutputFile &file) { file.write(0, manifest(std::ssize(root))); });
}

} // namespace tensorgraft::orbax
