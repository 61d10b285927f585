#include "core/model/config/known.h"

#include "core/base/installation.h"
#include "core/base/json.h"
#include "core/base/text.h"
#include "core/io/file.h"

#include <algorithm>
#include <fnmatch.h>

namespace tensorgraft::config {

const Value &known(std::string_view name)
{
    static const Value all = [] {
        Value fields;
        for (const std::string file : {"keys", "layers", "sizes"}) {
            const Value read = parseJson(readSmallFile(resourcePath("configs/" + file + ".json"), 1 << 20));
            for (const Field &field : read.asMap())
                fields.set(field.name, field.value);
        }
        return fields;
    }();
    return all.at(name);
}

const Value::List &listIn(const Value &entry, std::string_view name)
{
    static const Value::List none;
    const Value *list = entry.find(name);
    return list ? list->asList() : none;
}

bool matches(const std::string &pattern, const std::string &text)
{
    return ::fnmatch(pattern.c_str(), text.c_str(), FNM_EXTMATCH) == 0;
}

bool matchesOneOf(const Value::List &patterns, const std::string &text)
{
    return std::ranges::any_of(patterns,
                               [&](const Value &pattern) { return matches(pattern.asText(), text); });
}

std::string formOf(std::string_view key)
{
    std::string form;
    for (std::size_t start = 0; start <= key.size();) {
        const std::size_t end = std::min(key.find_first_of("./", start), key.size());
        const std::string_view segment = key.substr(start, end - start);
        form += !segment.empty() && std::ranges::all_of(segment, isDigit) ? "#" : segment;
        form += end < key.size() ? "." : "";
        start = end + 1;
    }
    return form;
}

std::string_view moduleOf(std::string_view key)
{
    return key.ends_with(".weight") || key.ends_with(".bias") ? key.substr(0, key.rfind('.')) : key;
}

bool endsWithOneOf(const Value::List &patterns, std::string_view key)
{
    // No pattern spans more, and matching takes longer than the text is long.
    constexpr std::size_t longest = 200;
    const std::string form = '.' + formOf(key.substr(key.size() - std::min(key.size(), longest)));
    return std::ranges::any_of(patterns, [&](const Value &pattern) {
        const std::string &text = pattern.asText();
        return matches(text.starts_with('^') ? '.' + text.substr(1) : "*." + text, form);
    });
}

} // namespace tensorgraft::config
