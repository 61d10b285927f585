#include "core/base/json.h"

#include "core/base/error.h"
#include "core/base/json_rows.h"
#include "core/base/text.h"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <cmath>
#include <limits>
#include <map>

namespace tensorgraft {
namespace {

/// The numbers that JSON cannot spell, by the position that each has among the text's nulls.
using Substitutes = std::map<std::size_t, double>;

std::string replaceNonFiniteByNull(std::string_view text, Substitutes &substitutes)
{
    constexpr double infinity = std::numeric_limits<double>::infinity();
    const std::array<std::pair<std::string_view, double>, 3> words = {
        {{"NaN", std::nan("")}, {"Infinity", infinity}, {"-Infinity", -infinity}}};
    std::string result;
    std::size_t nulls = 0;
    bool inString = false;
    while (!text.empty()) {
        const auto *word = std::find_if(words.begin(), words.end(), [&](const auto &candidate) {
            return !inString && text.starts_with(candidate.first);
        });
        if (word != words.end()) {
            substitutes[nulls++] = word->second;
            result += "null";
            text.remove_prefix(word->first.size());
            continue;
        }
        nulls += !inString && text.starts_with("null") ? 1 : 0;
        inString = inString != (text[0] == '"');
        const std::string_view piece = text.substr(0, inString && text[0] == '\\' ? 2 : 1);
        result += piece;
        text.remove_prefix(piece.size());
    }
    return result;
}

class ValueBuilder final : public nlohmann::json::json_sax_t {
public:
    Substitutes substitutes;
    Value result;

    bool null() override
    {
        const auto substitute = substitutes.find(m_nulls++);
        return add(substitute == substitutes.end() ? Value() : Value(substitute->second));
    }
    bool boolean(bool flag) override { return add(flag); }
    bool number_integer(std::int64_t number) override { return add(number); }
    bool number_unsigned(std::uint64_t number) override
    {
        return add(std::in_range<std::int64_t>(number) ? Value(number) : Value(static_cast<double>(number)));
    }
    bool number_float(double number, const std::string & /*text*/) override { return add(number); }
    bool string(std::string &text) override { return add(std::move(text)); }
    bool binary(binary_t & /*bytes*/) override { return false; }
    bool start_object(std::size_t /*size*/) override { return open(true); }
    bool start_array(std::size_t /*size*/) override { return open(false); }
    bool end_object() override { return close(); }
    bool end_array() override { return close(); }
    bool key(std::string &name) override
    {
        m_open.back().fields.push_back({std::move(name), {}});
        return true;
    }
    bool parse_error(std::size_t /*position*/, const std::string & /*token*/,
                     const nlohmann::json::exception &error) override
    {
        std::string_view cause = error.what();
        cause.remove_prefix(cause.find("] ") + 2);
        throw Error(fmt::format("invalid JSON: {}", cause.substr(0, cause.find("; last read"))));
    }

private:
    struct Container {
        bool isMap = false;
        Value::Map fields;
        Value::List items;
    };

    bool add(Value value)
    {
        if (m_open.empty())
            result = std::move(value);
        else if (m_open.back().isMap)
            m_open.back().fields.back().value = std::move(value);
        else
            m_open.back().items.push_back(std::move(value));
        return true;
    }
    bool open(bool isMap)
    {
        if (m_open.size() == 200)
            throw Error("the JSON nests more than 200 deep");
        m_open.push_back({isMap});
        return true;
    }
    bool close()
    {
        Container done = std::move(m_open.back());
        m_open.pop_back();
        return add(done.isMap ? Value(std::move(done.fields)) : Value(std::move(done.items)));
    }

    std::vector<Container> m_open;
    std::size_t m_nulls = 0;
};

bool holdsMap(const Value &value)
{
    return value.isMap() || (value.isList() && std::ranges::any_of(value.asList(), holdsMap));
}

/// Only the layout is ours; nlohmann spells reals and escapes. Its dump() cannot keep one tensor to a line or
/// write in pieces, and is slower: for 100,000 tensors 150 ms and 35 MB more, against 33 ms. Leaving even
/// plain strings to it would take 160 ms.
struct JsonWriter {
    NonFinite nonFinite;
    /// Takes what is in `out`, now and then. May be empty.
    std::function<void(std::string_view)> put;
    std::string out;
    const JsonRows *rows = nullptr;

    void writeText(const std::string &text)
    {
        const bool plain = std::ranges::all_of(text, [](char c) {
            return static_cast<unsigned char>(c) >= ' ' && static_cast<unsigned char>(c) <= '~' && c != '"' &&
                   c != '\\';
        });
        if (plain)
            out.append(1, '"').append(text).append(1, '"');
        else // Escaping all but ASCII keeps control and direction characters out of the terminal.
            out += nlohmann::json(text).dump(-1, ' ', printable(text) != text,
                                             nlohmann::json::error_handler_t::replace);
    }

    void writeReal(double number)
    {
        if (std::isfinite(number))
            out += nlohmann::json(number).dump();
        else if (nonFinite == NonFinite::AsPython)
            out += std::isnan(number) ? "NaN" : number > 0 ? "Infinity" : "-Infinity";
        else
            out += std::isnan(number) ? "\"nan\"" : number > 0 ? "\"inf\"" : "\"-inf\"";
    }

    /// A negative depth means one line.
    void startItem(bool first, int depth)
    {
        if (put && out.size() > 64 << 10) {
            put(out);
            out.clear();
        }
        out += first ? "" : depth < 0 ? ", " : ",";
        if (depth >= 0)
            out.append(1, '\n').append(2 * static_cast<std::size_t>(depth), ' ');
    }

    void writeRows(int depth)
    {
        out += '[';
        for (std::size_t i = 0; i < rows->count; ++i) {
            startItem(i == 0, depth + 1);
            write(rows->rowAt(i), -1);
        }
        startItem(true, rows->count == 0 ? -1 : depth);
        out += ']';
    }

    void write(const Value &value, int depth)
    {
        const int inner = depth >= 0 && holdsMap(value) ? depth + 1 : -1;
        if (value.isMap()) {
            out += '{';
            for (const Field &field : value.asMap()) {
                startItem(&field == value.asMap().data(), inner);
                writeText(field.name);
                out += ": ";
                if (rows && depth == 0 && field.name == rows->name)
                    writeRows(inner);
                else
                    write(field.value, inner);
            }
            startItem(true, value.asMap().empty() ? -1 : inner - 1);
            out += '}';
        } else if (value.isList()) {
            out += '[';
            for (const Value &item : value.asList()) {
                startItem(&item == value.asList().data(), inner);
                write(item, -1);
            }
            startItem(true, inner - 1);
            out += ']';
        } else if (value.isText()) {
            writeText(value.asText());
        } else if (value.isReal()) {
            writeReal(value.asNumber());
        } else if (value.isInteger()) {
            out += std::to_string(value.asInteger());
        } else {
            out += value.isNull() ? "null" : value.asBool() ? "true" : "false";
        }
    }
};

} // namespace

Value parseJson(std::string_view text)
{
    ValueBuilder builder;
    std::string strict;
    if (text.find("NaN") != std::string_view::npos || text.find("Infinity") != std::string_view::npos) {
        strict = replaceNonFiniteByNull(text, builder.substitutes);
        text = strict;
    }
    nlohmann::json::sax_parse(text, &builder);
    return std::move(builder.result);
}

std::string toJson(const Value &value, JsonLayout layout, NonFinite nonFinite)
{
    JsonWriter writer{nonFinite};
    writer.write(value, layout == JsonLayout::Indented ? 0 : -1);
    return std::move(writer.out);
}

void writeJson(const Value &value, JsonLayout layout, const std::function<void(std::string_view)> &put)
{
    JsonWriter writer{NonFinite::AsText, put};
    writer.write(value, layout == JsonLayout::Indented ? 0 : -1);
    put(writer.out);
}

Value::List JsonRows::all() const
{
    Value::List list;
    list.reserve(count);
    for (std::size_t i = 0; i < count; ++i)
        list.push_back(rowAt(i));
    return list;
}

void writeJson(const Value &report, const JsonRows &rows, const std::function<void(std::string_view)> &put)
{
    JsonWriter writer{.nonFinite = NonFinite::AsText, .put = put, .rows = &rows};
    writer.write(report, 0);
    put(writer.out);
}

} // namespace tensorgraft
