#include "core/model/config/json_text.h"

#include "core/base/error.h"
#include "core/base/json.h"
#include "core/base/text.h"

#include <fmt/core.h>

namespace tensorgraft::config {
namespace {

constexpr std::string_view blanks = " \t\r\n";

struct Member {
    /// In a list, its position.
    std::string name;
    std::size_t start = 0;
    std::size_t value = 0;
    std::size_t end = 0;
};

std::string spelled(const Value &value)
{
    return toJson(value, JsonLayout::OneLine, NonFinite::AsPython);
}

std::size_t endOfValue(std::string_view text, std::size_t at)
{
    if (text[at] == '"') {
        for (++at; text[at] != '"'; ++at)
            at += text[at] == '\\' ? 1 : 0;
        return at + 1;
    }
    if (text[at] != '{' && text[at] != '[')
        return text.find_first_of(",]} \t\r\n", at);
    int depth = 0;
    do {
        const char c = text[at];
        depth += c == '{' || c == '[' ? 1 : c == '}' || c == ']' ? -1 : 0;
        at = c == '"' ? endOfValue(text, at) : at + 1;
    } while (depth > 0);
    return at;
}

/// Of the map or list that opens there.
std::vector<Member> membersOf(std::string_view text, std::size_t open)
{
    std::vector<Member> members;
    for (std::size_t at = text.find_first_not_of(blanks, open + 1); text[at] != '}' && text[at] != ']';) {
        Member member{std::to_string(members.size()), at, at};
        if (text[open] == '{') {
            const std::size_t end = endOfValue(text, at);
            member.name = parseJson(text.substr(at, end - at)).asText();
            member.value = text.find_first_not_of(" \t\r\n:", end);
        }
        member.end = endOfValue(text, member.value);
        at = text.find_first_not_of(" \t\r\n,", member.end);
        members.push_back(std::move(member));
    }
    return members;
}

struct Place {
    /// Where the last value on the path that exists starts.
    std::size_t value = 0;
    /// The names that lead on from it.
    std::vector<std::string> absent;
    std::vector<Member> siblings;
    std::size_t position = 0;
};

Place placeOf(std::string_view text, std::string_view path)
{
    Place place{text.find_first_of("{["), path.empty() ? std::vector<std::string>() : splitText(path, '.')};
    while (!place.absent.empty() && (text[place.value] == '{' || text[place.value] == '[')) {
        std::vector<Member> members = membersOf(text, place.value);
        // Python keeps the last of two equal names.
        std::size_t after = members.size();
        while (after > 0 && members[after - 1].name != place.absent.front())
            --after;
        if (after == 0)
            break;
        place.absent.erase(place.absent.begin());
        place.position = after - 1;
        place.value = members[place.position].value;
        place.siblings = std::move(members);
    }
    return place;
}

void append(std::string &text, std::size_t open, const Value &more)
{
    std::vector<std::string> added;
    for (const Field &field : more.isMap() ? more.asMap() : Value::Map())
        added.push_back(spelled(field.name) + ": " + spelled(field.value));
    for (const Value &item : more.isList() ? more.asList() : Value::List())
        added.push_back(spelled(item));
    const std::vector<Member> members = membersOf(text, open);
    if (members.empty() || added.empty()) {
        text.insert(open + 1, joinText(added, ", "));
        return;
    }
    const std::size_t margin = text.find_last_not_of(blanks, members.back().start - 1) + 1;
    const std::string separator = ',' + text.substr(margin, members.back().start - margin);
    text.insert(members.back().end, separator + joinText(added, separator));
}

} // namespace

const Value *findAt(const Value &document, std::string_view path)
{
    const Value *value = &document;
    for (const std::string &name : splitText(path, '.')) {
        const std::int64_t position = value->isList() ? parseInteger(name).value_or(-1) : -1;
        value = position >= 0 && position < std::ssize(value->asList()) ? &value->asList()[position]
                                                                        : value->find(name);
        if (!value)
            break;
    }
    return value;
}

void setAt(std::string &text, std::string_view path, const Value &value)
{
    const Place place = placeOf(text, path);
    Value nested = value;
    for (std::size_t left = place.absent.size(); left > 0; --left)
        nested = Value::Map{{place.absent[left - 1], nested}};
    if (place.absent.empty() || text.compare(place.value, 4, "null") == 0)
        text.replace(place.value, endOfValue(text, place.value) - place.value, spelled(nested));
    else if (text[place.value] == '{')
        append(text, place.value, nested);
    else
        throw Error(fmt::format("{} cannot be set, since what should hold '{}' is no map", path,
                                place.absent.front()));
}

void removeAt(std::string &text, std::string_view path)
{
    const Place place = placeOf(text, path);
    if (!place.absent.empty())
        return;
    const Member &member = place.siblings[place.position];
    const std::size_t start = place.position > 0 ? place.siblings[place.position - 1].end : member.start;
    const std::size_t end =
        place.position == 0 && place.siblings.size() > 1 ? place.siblings[1].start : member.end;
    text.erase(start, end - start);
}

void appendAt(std::string &text, std::string_view path, const Value &more)
{
    const Place place = placeOf(text, path);
    if (place.absent.empty() && text[place.value] == (more.isMap() ? '{' : '['))
        append(text, place.value, more);
    else
        setAt(text, path, more);
}

} // namespace tensorgraft::config
