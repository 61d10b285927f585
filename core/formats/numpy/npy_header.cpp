#include "core/formats/numpy/npy_header.h"

#include "core/base/text.h"
#include "core/base/value.h"
#include "core/formats/containers/little_endian.h"

#include <fmt/core.h>

#include <utility>

namespace tensorgraft::numpy {
namespace {

constexpr std::int64_t maxHeaderBytes = 1 << 20;
constexpr int maxNesting = 32;

/// The Python literals that headers use. Tuples become lists.
class LiteralParser {
public:
    explicit LiteralParser(std::string_view text) : m_text(trimmed(text)) {}

    Value parse(int depth = 0)
    {
        if (depth > maxNesting)
            fail();
        if (takes("{")) {
            Value::Map fields;
            for (; !takes("}"); takes(",")) {
                std::string name = parse(depth + 1).asText();
                if (!takes(":"))
                    fail();
                fields.push_back({std::move(name), parse(depth + 1)});
            }
            return fields;
        }
        if (const bool isTuple = takes("("); isTuple || takes("[")) {
            Value::List items;
            for (; !takes(isTuple ? ")" : "]"); takes(","))
                items.push_back(parse(depth + 1));
            return items;
        }
        if (const bool isTrue = takes("True"); isTrue || takes("False"))
            return isTrue;
        takes("u"); // Python 2 marks its text, and its long integers.
        return m_text.find_first_of("'\"") == 0 ? parseText() : parseNumber();
    }

private:
    [[noreturn]] static void fail() { throw Error("its npy header is malformed"); }

    bool takes(std::string_view token)
    {
        m_text = trimmed(m_text);
        const bool isNext = m_text.starts_with(token);
        m_text.remove_prefix(isNext ? token.size() : 0);
        return isNext;
    }

    /// Escapes stay as they are: only the names of a record's fields have any.
    Value parseText()
    {
        std::size_t end = 1;
        while (end < m_text.size() && m_text[end] != m_text[0])
            end += m_text[end] == '\\' ? 2 : 1;
        if (end >= m_text.size())
            fail();
        return std::exchange(m_text, m_text.substr(end + 1)).substr(1, end - 1);
    }

    Value parseNumber()
    {
        const std::string_view digits = m_text.substr(0, m_text.find_first_not_of("-0123456789"));
        const std::optional<std::int64_t> number = parseInteger(digits);
        if (!number)
            fail();
        m_text.remove_prefix(digits.size());
        takes("L");
        return *number;
    }

    std::string_view m_text;
};

/// `descr` is a code such as "<U5" or "<M8[ns]", or a record's list of (name, descr[, shape]).
std::optional<std::int64_t> elementBytesOf(const Value &descr)
{
    if (descr.isText()) {
        std::string_view code = descr.asText();
        code.remove_prefix(code.find_first_of("<>|=") == 0 ? 1 : 0);
        if (code.starts_with('O'))
            return std::nullopt;
        const auto size = code.empty() ? std::nullopt : parseInteger(code.substr(1, code.find('[') - 1));
        if (!size || *size < 0)
            throw Error(fmt::format("its dtype '{}' is unknown", descr.asText()));
        return checkedMultiply(*size, code[0] == 'U' ? 4 : 1);
    }
    std::int64_t total = 0;
    for (const Value &field : descr.asList()) {
        const Value::List &parts = field.asList();
        if (parts.size() < 2)
            throw Error("a field of its record dtype is malformed");
        const std::optional<std::int64_t> size = elementBytesOf(parts[1]);
        if (!size)
            return std::nullopt;
        total = checkedAdd(
            total, checkedMultiply(*size, parts.size() > 2 ? elementCount(parts[2].asIntegers()) : 1));
    }
    return total;
}

} // namespace

NpyHeader readNpyHeader(const ByteSource &bytes, std::string_view what)
{
    // One read, since a compressed member has no cheap second one.
    std::string start = bytes.readText(0, std::min<std::int64_t>(bytes.size(), 1024));
    if (!start.starts_with(npyMagic))
        throw Error("it does not start as an npy array does");
    const int version = numberAt<std::uint8_t>(start, 6);
    if (version < 1 || version > 3)
        throw Error(fmt::format("its npy version {} is unknown", version));
    const std::int64_t textOffset = version == 1 ? 10 : 12;
    const std::int64_t length =
        version == 1 ? numberAt<std::uint16_t>(start, 8) : numberAt<std::uint32_t>(start, 8);
    if (length > maxHeaderBytes)
        throw Error(fmt::format("its npy header claims {} bytes, over the limit of 1 MiB", length));
    bytes.requireRange(textOffset, length, "the npy header");
    if (textOffset + length > std::ssize(start))
        start = bytes.readText(0, textOffset + length);

    const Value fields = LiteralParser(std::string_view(start).substr(textOffset, length)).parse();
    const Value &descr = fields.at("descr");
    NpyHeader header{.type = descr.isText() ? elementTypeOf(descr.asText()) : ElementType{.code = "record"},
                     .elementBytes = elementBytesOf(descr),
                     .shape = fields.at("shape").asIntegers(),
                     .isFortran = fields.at("fortran_order").asBool(),
                     .dataOffset = textOffset + length};
    bytes.requireRange(header.dataOffset,
                       checkedMultiply(elementCount(header.shape), header.elementBytes.value_or(0)), what);
    return header;
}

std::string npyHeaderFor(const Tensor &tensor)
{
    const std::string sizes = formatShape(tensor.shape());
    std::string text =
        fmt::format("{{'descr': '{}', 'fortran_order': False, 'shape': ({}{}), }}", codeOf(tensor.dtype()),
                    sizes.substr(1, sizes.size() - 2), tensor.rank() == 1 ? "," : "");
    constexpr std::size_t before = 10;
    text.append(63 - (before + text.size()) % 64, ' ').append(1, '\n');
    std::string header(npyMagic);
    appendNumber<std::uint16_t>(header, 1);
    appendNumber<std::uint16_t>(header, text.size());
    return header + text;
}

} // namespace tensorgraft::numpy
