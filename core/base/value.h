#pragma once

#include <concepts>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace tensorgraft {

struct Field;

/// Plain data, as JSON has it: a checkpoint's epoch, a recipe's param, a report.
class Value {
public:
    using List = std::vector<Value>;
    /// In order of insertion. Lookup is linear.
    using Map = std::vector<Field>;

    Value();
    Value(bool flag);
    Value(std::int64_t integer);
    template <std::integral Integer>
    Value(Integer integer) : Value(static_cast<std::int64_t>(integer))
    {
    }
    Value(double real);
    Value(std::string text);
    Value(std::string_view text);
    Value(const char *text);
    Value(List items);
    Value(Map fields);
    // Out of line: nearly every file would otherwise compile the variant's visitors.
    Value(const Value &other);
    Value(Value &&other) noexcept;
    Value &operator=(const Value &other);
    Value &operator=(Value &&other) noexcept;
    ~Value();

    template <typename Item>
    static Value listOf(const std::vector<Item> &items)
    {
        return List(items.begin(), items.end());
    }

    bool isNull() const { return std::holds_alternative<std::monostate>(m_data); }
    bool isBool() const { return std::holds_alternative<bool>(m_data); }
    bool isInteger() const { return std::holds_alternative<std::int64_t>(m_data); }
    bool isReal() const { return std::holds_alternative<double>(m_data); }
    bool isNumber() const { return isInteger() || isReal(); }
    bool isText() const { return std::holds_alternative<std::string>(m_data); }
    bool isList() const { return std::holds_alternative<List>(m_data); }
    bool isMap() const { return std::holds_alternative<Map>(m_data); }

    /// Each throws Error ("expected a list, found 3") when the value is of another kind.
    bool asBool() const;
    std::int64_t asInteger() const;
    double asNumber() const;
    const std::string &asText() const;
    const List &asList() const;
    const Map &asMap() const;
    std::vector<std::int64_t> asIntegers() const;

    /// A map's field; null when it is absent or this is no map.
    const Value *find(std::string_view name) const;
    /// A map's field; throws Error when it is absent.
    const Value &at(std::string_view name) const;
    /// Replaces or appends a map's field. A null value becomes a map first.
    void set(std::string_view name, Value value);

    /// Numbers compare by value, so 1 equals 1.0.
    bool operator==(const Value &other) const;

private:
    std::variant<std::monostate, bool, std::int64_t, double, std::string, List, Map> m_data;
};

struct Field {
    std::string name;
    Value value;

    bool operator==(const Field &other) const = default;
};

template <typename Plain>
Value valueOrNull(const std::optional<Plain> &plain)
{
    return plain ? Value(*plain) : Value();
}

inline Value textOrNull(const std::string &text)
{
    return text.empty() ? Value() : Value(text);
}

/// One line of JSON for a message, cut short when it is long.
std::string describe(const Value &value);

} // namespace tensorgraft
