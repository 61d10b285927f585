#include "core/recipe/sequences.h"

#include "core/base/checked.h"
#include "core/base/text.h"
#include "core/recipe/budget.h"
#include "core/recipe/expression.h"

#include <fmt/core.h>

#include <algorithm>

namespace tensorgraft {
namespace {

using List = Value::List;

template <typename Sequence>
Sequence stepped(const Sequence &whole, const Value &start, const Value &stop, std::int64_t step)
{
    const std::int64_t length = std::ssize(whole);
    // Going backwards, the last position is the start and the one before the first the end.
    const std::int64_t low = step > 0 ? 0 : -1;
    const std::int64_t high = length + low;
    const auto position = [&](const Value &bound, std::int64_t open) {
        if (bound.isNull())
            return open;
        return std::clamp(bound.asInteger() < 0 ? bound.asInteger() + length : bound.asInteger(), low, high);
    };
    const std::int64_t end = position(stop, step > 0 ? high : low);
    step = std::clamp(step, -length - 1, length + 1);
    Sequence result;
    for (std::int64_t i = position(start, step > 0 ? low : high); step > 0 ? i < end : i > end; i += step)
        result.push_back(whole[i]);
    return result;
}

} // namespace

void requireLength(std::int64_t length)
{
    if (length > maxValueLength)
        throw Error(fmt::format("a list or a text would be longer than {}", maxValueLength));
}

Value sliced(const Value &whole, const Value &start, const Value &stop, const Value &step)
{
    const std::int64_t stride = step.isNull() ? 1 : step.asInteger();
    if (stride == 0)
        throw Error("the step of a slice cannot be zero");
    if (!whole.isText())
        return stepped(whole.asList(), start, stop, stride);
    if (stride != 1 && std::ranges::any_of(whole.asText(), [](unsigned char c) { return c > 127; }))
        throw Error(fmt::format("a step would break up the characters of {}", describe(whole)));
    return stepped(whole.asText(), start, stop, stride);
}

bool replaceAll(std::string &text, std::string_view wanted, std::string_view replacement)
{
    if (wanted.empty())
        throw Error("replace needs something to look for");
    std::string result;
    std::size_t at = 0;
    for (std::size_t found = 0; (found = text.find(wanted, at)) != std::string::npos;
         at = found + wanted.size()) {
        result.append(text, at, found - at).append(replacement);
        requireLength(std::ssize(result));
    }
    if (at == 0)
        return false;
    text.replace(0, at, result);
    requireLength(std::ssize(text));
    return true;
}

Value replaced(const List &a)
{
    std::string text = asKeyText(a[0]);
    if (a.size() == 3) {
        replaceAll(text, a[1].asText(), asKeyText(a[2]));
        return text;
    }
    for (const Field &entry : a[1].asMap()) {
        Budget::spend(std::ssize(text));
        replaceAll(text, entry.name, asKeyText(entry.value));
    }
    return text;
}

/// The last segment names the tensor itself, and always stays.
Value withoutSegments(const List &a)
{
    const std::string key = asKeyText(a[0]);
    std::string result;
    std::size_t start = 0;
    for (std::size_t end = 0; (end = key.find_first_of("./", start)) != std::string::npos; start = end + 1) {
        if (std::count(a.begin() + 1, a.end(), Value(key.substr(start, end - start))) == 0)
            result.append(key, start, end - start + 1);
        else if (key[end] == '/' && result.ends_with('.'))
            result.back() = '/';
    }
    return result + key.substr(start);
}

Value splitAt(const List &a)
{
    constexpr std::string_view blanks = " \t\n\r\f\v";
    const std::string text = asKeyText(a[0]);
    const bool atBlanks = a.size() == 1 || a[1].isNull();
    const std::int64_t mostCuts = a.size() == 3 ? a[2].asInteger() : -1;
    if (!atBlanks && a[1].asText().empty())
        throw Error("split needs something to look for");
    List parts;
    for (std::size_t at = 0; !atBlanks || (at = text.find_first_not_of(blanks, at)) != std::string::npos;) {
        const std::size_t end = std::ssize(parts) == mostCuts ? std::string::npos
                                : atBlanks                    ? text.find_first_of(blanks, at)
                                                              : text.find(a[1].asText(), at);
        parts.emplace_back(text.substr(at, end - at));
        if (end == std::string::npos)
            break;
        at = end + (atBlanks ? 1 : a[1].asText().size());
    }
    return parts;
}

Value joinedBy(const List &a)
{
    if (a[0].isList())
        throw Error("the separator comes first, as in '.'.join(parts)");
    std::string text;
    for (const Value &part : a[1].asList()) {
        text.append(&part == a[1].asList().data() ? "" : a[0].asText()).append(asKeyText(part));
        requireLength(std::ssize(text));
    }
    return text;
}

/// Python would drop what the longer list has left, and with it weights.
Value zipped(const List &a)
{
    const std::size_t length = a[0].asList().size();
    for (const Value &list : a) {
        if (list.asList().size() != length)
            throw Error(fmt::format("zip needs lists of one length, and has {} and {} items", length,
                                    list.asList().size()));
    }
    List rows;
    for (std::size_t i = 0; i < length; ++i) {
        List row;
        row.reserve(a.size());
        for (const Value &list : a)
            row.push_back(list.asList()[i]);
        rows.emplace_back(std::move(row));
    }
    return rows;
}

Value enumerated(const List &a)
{
    List rows;
    for (const Value &item : a[0].asList())
        rows.emplace_back(List{checkedAdd(a.size() == 2 ? a[1].asInteger() : 0, std::ssize(rows)), item});
    return rows;
}

Value pairsOf(const List &a)
{
    List rows;
    for (const Field &field : a[0].asMap())
        rows.emplace_back(List{field.name, field.value});
    return rows;
}

} // namespace tensorgraft
