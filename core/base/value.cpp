#include "core/base/value.h"

#include "core/base/error.h"
#include "core/base/json.h"

#include <fmt/core.h>

namespace tensorgraft {
namespace {

[[noreturn]] void throwExpected(std::string_view kind, const Value &found)
{
    throw Error(fmt::format("expected {}, found {}", kind, describe(found)));
}

} // namespace

Value::Value() = default;
Value::Value(bool flag) : m_data(flag) {}
Value::Value(std::int64_t integer) : m_data(integer) {}
Value::Value(double real) : m_data(real) {}
Value::Value(std::string text) : m_data(std::move(text)) {}
Value::Value(std::string_view text) : m_data(std::string(text)) {}
Value::Value(const char *text) : m_data(std::string(text)) {}
Value::Value(List items) : m_data(std::move(items)) {}
Value::Value(Map fields) : m_data(std::move(fields)) {}
Value::Value(const Value &other) = default;
Value::Value(Value &&other) noexcept = default;
Value &Value::operator=(const Value &other) = default;
Value &Value::operator=(Value &&other) noexcept = default;
Value::~Value() = default;

bool Value::asBool() const
{
    if (!isBool())
        throwExpected("true or false", *this);
    return std::get<bool>(m_data);
}

std::int64_t Value::asInteger() const
{
    if (!isInteger())
        throwExpected("a whole number", *this);
    return std::get<std::int64_t>(m_data);
}

double Value::asNumber() const
{
    if (!isNumber())
        throwExpected("a number", *this);
    return isReal() ? std::get<double>(m_data) : static_cast<double>(asInteger());
}

const std::string &Value::asText() const
{
    if (!isText())
        throwExpected("text", *this);
    return std::get<std::string>(m_data);
}

const Value::List &Value::asList() const
{
    if (!isList())
        throwExpected("a list", *this);
    return std::get<List>(m_data);
}

const Value::Map &Value::asMap() const
{
    if (!isMap())
        throwExpected("a map", *this);
    return std::get<Map>(m_data);
}

std::vector<std::int64_t> Value::asIntegers() const
{
    std::vector<std::int64_t> integers;
    for (const Value &item : asList())
        integers.push_back(item.asInteger());
    return integers;
}

const Value *Value::find(std::string_view name) const
{
    if (!isMap())
        return nullptr;
    for (const Field &field : asMap()) {
        if (field.name == name)
            return &field.value;
    }
    return nullptr;
}

const Value &Value::at(std::string_view name) const
{
    if (const Value *value = find(name))
        return *value;
    throwExpected(fmt::format("a map with the field '{}'", name), *this);
}

void Value::set(std::string_view name, Value value)
{
    if (isNull())
        m_data = Map();
    if (!isMap())
        throwExpected("a map", *this);
    Map &fields = std::get<Map>(m_data);
    for (Field &field : fields) {
        if (field.name == name) {
            field.value = std::move(value);
            return;
        }
    }
    fields.push_back({std::string(name), std::move(value)});
}

bool Value::operator==(const Value &other) const
{
    if (isNumber() && other.isNumber() && isReal() != other.isReal())
        return asNumber() == other.asNumber();
    return m_data == other.m_data;
}

std::string describe(const Value &value)
{
    constexpr std::size_t longest = 80;
    std::string text = toJson(value);
    if (text.size() <= longest)
        return text;
    std::size_t end = longest;
    while ((static_cast<unsigned char>(text[end]) & 0xc0U) == 0x80)
        --end;
    return text.substr(0, end) + "…";
}

} // namespace tensorgraft
