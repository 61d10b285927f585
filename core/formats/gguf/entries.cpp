#include "core/formats/gguf/entries.h"

#include "core/base/text.h"
#include "core/formats/containers/little_endian.h"

#include <fmt/core.h>

#include <charconv>
#include <cmath>

#include <utility>

namespace tensorgraft::gguf {
namespace {

using enum ValueType;

template <typename Integer>
void appendInteger(std::string &out, const Value &value)
{
    if (!value.isInteger() || !std::in_range<Integer>(value.asInteger()))
        throw Error(fmt::format("expected a whole number from {} to {}, found {}",
                                +std::numeric_limits<Integer>::min(), +std::numeric_limits<Integer>::max(),
                                describe(value)));
    appendNumber<Integer>(out, static_cast<Integer>(value.asInteger()));
}

void appendValue(std::string &out, const Value &value, ValueType type)
{
    switch (type) {
    case U8: appendInteger<std::uint8_t>(out, value); break;
    case I8: appendInteger<std::int8_t>(out, value); break;
    case U16: appendInteger<std::uint16_t>(out, value); break;
    case I16: appendInteger<std::int16_t>(out, value); break;
    case U32: appendInteger<std::uint32_t>(out, value); break;
    case I32: appendInteger<std::int32_t>(out, value); break;
    case U64: appendInteger<std::uint64_t>(out, value); break;
    case I64: appendInteger<std::int64_t>(out, value); break;
    case F32:
        if (std::isfinite(value.asNumber()) && std::abs(value.asNumber()) > std::numeric_limits<float>::max())
            throw Error(describe(value) + " is too large for a float32");
        appendNumber<float>(out, static_cast<float>(value.asNumber()));
        break;
    case F64: appendNumber<double>(out, value.asNumber()); break;
    case Bool: appendNumber<std::uint8_t>(out, value.asBool() ? 1 : 0); break;
    case String: appendString(out, value.asText()); break;
    case Array: throw Error("an array of arrays can be kept or removed, but not written anew");
    }
}

Entry arrayOf(std::string name, ValueType itemType, std::size_t count)
{
    Entry entry{std::move(name), Array};
    appendNumber<std::uint32_t>(entry.bytes, static_cast<std::uint32_t>(itemType));
    appendNumber<std::uint64_t>(entry.bytes, count);
    return entry;
}

double shortestDecimal(float number)
{
    const std::string text = fmt::format("{}", number);
    double decimal = number;
    std::from_chars(text.data(), text.data() + text.size(), decimal);
    return decimal;
}

/// Over bytes that the reader has checked, or that were made here.
struct Cursor {
    std::string_view bytes;

    template <typename Number>
    Number number()
    {
        const auto result = numberAt<Number>(bytes, 0);
        bytes.remove_prefix(sizeof(Number));
        return result;
    }

    ValueType type() { return static_cast<ValueType>(number<std::uint32_t>()); }

    std::string text()
    {
        const auto length = number<std::uint64_t>();
        std::string result(bytes.substr(0, length));
        bytes.remove_prefix(result.size());
        return result;
    }

    Value value(ValueType of)
    {
        switch (of) {
        case U8: return number<std::uint8_t>();
        case I8: return number<std::int8_t>();
        case U16: return number<std::uint16_t>();
        case I16: return number<std::int16_t>();
        case U32: return number<std::uint32_t>();
        case I32: return number<std::int32_t>();
        case U64: return number<std::uint64_t>();
        case I64: return number<std::int64_t>();
        case F32: return shortestDecimal(number<float>());
        case F64: return number<double>();
        case Bool: return number<std::uint8_t>() != 0;
        case String: return text();
        case Array: break;
        }
        const ValueType itemType = type();
        Value::List items(number<std::uint64_t>());
        for (Value &item : items)
            item = value(itemType);
        return items;
    }
};

struct NativeEntries final : NativeData {
    std::function<std::shared_ptr<const Entries>()> get;
};

} // namespace

void appendString(std::string &out, std::string_view text)
{
    appendNumber<std::uint64_t>(out, text.size());
    out += text;
}

Entry Entry::of(std::string name, const Value &value, ValueType type, ValueType itemType)
{
    if (type != Array) {
        Entry entry{std::move(name), type};
        appendValue(entry.bytes, value, type);
        return entry;
    }
    Entry entry = arrayOf(std::move(name), itemType, value.asList().size());
    for (const Value &item : value.asList())
        appendValue(entry.bytes, item, itemType);
    return entry;
}

Entry Entry::ofTexts(std::string name, std::span<const std::string> texts)
{
    Entry entry = arrayOf(std::move(name), String, texts.size());
    for (const std::string &text : texts)
        appendString(entry.bytes, text);
    return entry;
}

Entry Entry::ofFloats(std::string name, std::span<const float> numbers)
{
    Entry entry = arrayOf(std::move(name), F32, numbers.size());
    for (const float number : numbers)
        appendNumber<float>(entry.bytes, number);
    return entry;
}

Entry Entry::ofIntegers(std::string name, std::span<const std::int32_t> numbers)
{
    Entry entry = arrayOf(std::move(name), I32, numbers.size());
    for (const std::int32_t number : numbers)
        appendNumber<std::int32_t>(entry.bytes, number);
    return entry;
}

ValueType Entry::itemType() const
{
    return Cursor{bytes}.type();
}

Value Entry::value() const
{
    return Cursor{bytes}.value(type);
}

std::vector<std::string> Entry::texts() const
{
    Cursor in{bytes};
    if (type != Array || in.type() != String)
        throw Error(fmt::format("'{}' must be an array of strings", printable(name)));
    std::vector<std::string> items(in.number<std::uint64_t>());
    for (std::string &item : items)
        item = in.text();
    return items;
}

const Entry *Entries::find(std::string_view name) const
{
    const auto found = m_positions.find(std::string(name));
    return found == m_positions.end() ? nullptr : &m_all[found->second];
}

Value Entries::value(std::string_view name) const
{
    const Entry *entry = find(name);
    return entry ? entry->value() : Value();
}

std::string Entries::text(std::string_view name) const
{
    const Entry *entry = find(name);
    return entry && entry->type == String ? entry->value().asText() : "";
}

std::optional<std::int64_t> Entries::integer(std::string_view name) const
{
    const Entry *entry = find(name);
    const Value found = entry && entry->type != Array ? entry->value() : Value();
    return found.isInteger() ? std::optional(found.asInteger()) : std::nullopt;
}

void Entries::set(Entry entry)
{
    const auto [position, isNew] = m_positions.emplace(entry.name, m_all.size());
    (isNew ? m_all.emplace_back() : m_all[position->second]) = std::move(entry);
}

void Entries::setText(std::string name, std::string_view text)
{
    set(Entry::of(std::move(name), text, String));
}

void Entries::setCount(std::string name, std::int64_t count)
{
    set(Entry::of(std::move(name), count, U32));
}

void Entries::setFlag(std::string name, bool flag)
{
    set(Entry::of(std::move(name), flag, Bool));
}

void Entries::remove(std::string_view name)
{
    const auto removed = m_positions.extract(std::string(name));
    if (!removed)
        return;
    m_all.erase(m_all.begin() + static_cast<std::ptrdiff_t>(removed.mapped()));
    for (auto &[other, position] : m_positions)
        position -= position > removed.mapped() ? 1 : 0;
}

NativePtr nativeEntries(std::function<std::shared_ptr<const Entries>()> get)
{
    const auto native = std::make_shared<NativeEntries>();
    native->get = std::move(get);
    return native;
}

std::shared_ptr<const Entries> entriesOf(const Checkpoint &checkpoint)
{
    const auto *native = dynamic_cast<const NativeEntries *>(checkpoint.tree()->native.get());
    return native ? native->get() : nullptr;
}

} // namespace tensorgraft::gguf
