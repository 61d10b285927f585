#include "core/model/config/module_names.h"

#include "core/base/json.h"
#include "core/base/text.h"
#include "core/model/adapters/module_patterns.h"
#include "core/model/config/known.h"
#include "core/model/config/layer_fields.h"

#include <fmt/core.h>

#include <cctype>
#include <functional>

namespace tensorgraft::config {
namespace {

using Segments = std::vector<std::string>;

bool isWordCharacter(char c)
{
    return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_';
}

bool isNumber(const std::string &segment)
{
    return !segment.empty() && segment.size() < 10 && std::ranges::all_of(segment, isDigit);
}

bool isPlain(const std::string &segment)
{
    return !segment.empty() && std::ranges::all_of(segment, isWordCharacter);
}

/// `3`, `(0|1)` or `1[0-5]`, but neither `w1` nor `[0-9]+`.
bool choosesNumbers(std::string segment)
{
    for (const std::string_view any : {"[0-9]", "\\d", "{1,2}", "{1,3}"}) {
        for (std::size_t at = 0; (at = segment.find(any)) != std::string::npos;)
            segment.erase(at, any.size());
    }
    const auto first = std::ranges::find_if(segment, isWordCharacter);
    return first != segment.end() && isDigit(*first);
}

/// A module's name, the end of one, or a pattern for some. Its dots may be escaped.
struct ModuleName {
    Segments segments;
    /// Where each stands in the text.
    std::vector<std::size_t> starts;

    explicit ModuleName(const std::string &text)
    {
        std::size_t start = 0;
        for (const std::string_view lead : {"re:", "+:", "-:", "^"})
            start += text.compare(start, lead.size(), lead) == 0 ? lead.size() : 0;
        for (std::string segment : splitText(std::string_view(text).substr(start), '.')) {
            starts.push_back(start);
            start += segment.size() + 1;
            if (segment.ends_with('\\') || segment.ends_with('$'))
                segment.pop_back();
            segments.push_back(std::move(segment));
        }
    }
};

/// Whether it chooses between whole names, and not merely within one segment, as `(q|v)_proj` does.
bool hasAlternatives(const ModuleName &name)
{
    return std::ranges::any_of(name.segments, [](const std::string &segment) {
        const std::size_t bar = segment.find('|');
        return bar != std::string::npos &&
               (segment.find('(') > bar || segment.find(')', segment.rfind('|')) == std::string::npos);
    });
}

/// How many of the segments before a number are the last ones of a list's name; -1 when they contradict it.
int fitOf(const Segments &before, const Segments &list)
{
    int fit = 0;
    for (auto own = before.rbegin(), other = list.rbegin(); own != before.rend() && other != list.rend();
         ++own, ++other, ++fit) {
        if (*own == *other)
            continue;
        if (isPlain(*own))
            return -1;
        // A pattern, of which only the words are compared.
        std::string words = *own;
        std::ranges::replace_if(words, std::not_fn(isWordCharacter), ' ');
        bool isOpen = true;
        for (const std::string &word : splitText(words, ' ')) {
            if (word.size() > 1 && other->find(word) != std::string::npos)
                return fit + 1;
            isOpen &= word.size() < 2;
        }
        return isOpen ? fit : -1;
    }
    return fit;
}

class Renumbering {
public:
    Renumbering(const Mending &mending, const LayerMove &move)
        : m_config(mending.config), m_move(move),
          m_list(splitText(move.keyStart.substr(0, move.keyStart.size() - 1), '.'))
    {
        for (const Weight &weight : mending.before) {
            const Segments key = splitText(weight.key, '.');
            for (auto at = key.begin(); at + 1 < key.end(); ++at) {
                if (!isNumber(*at))
                    continue;
                m_lists[{key.begin(), at}].insert(at[1]);
                if (std::equal(key.begin(), at, m_list.begin(), m_list.end()))
                    m_numbers.insert(*at);
            }
        }
    }

    /// Of a list, a map or one pattern. `where` names it in a problem.
    Value renumbered(const Value &stated, ConfigFile &file, const std::string &where) const
    {
        Value::Map entries = stated.isMap() ? stated.asMap() : Value::Map();
        for (const Value &module : stated.isList() ? stated.asList() : Value::List{stated}) {
            if (module.isText())
                entries.push_back({module.asText(), {}});
            else if (!stated.isMap())
                return stated;
        }
        Value::Map renamed;
        Value::List names;
        for (const Field &entry : entries) {
            const std::optional<std::vector<std::string>> now = namesOf(entry.name);
            if (!now || (stated.isText() && now->size() != 1)) {
                file.problem(fmt::format("{} has {}, which cannot follow the new numbers of {}; {}", where,
                                         describe(Value(entry.name)), m_move.shown,
                                         &file == &m_config ? "set it with output.config"
                                                            : "write the file with output.files"));
                return stated;
            }
            for (const std::string &name : *now) {
                renamed.push_back({name, entry.value});
                names.emplace_back(name);
            }
        }
        return stated.isMap() ? Value(renamed) : stated.isList() ? Value(names) : names[0];
    }

private:
    enum class Owner { Other, This, Several };

    Owner ownerOf(const ModuleName &name, std::size_t at) const
    {
        const Segments before(name.segments.begin(), name.segments.begin() + static_cast<std::ptrdiff_t>(at));
        const std::string next = at + 1 < name.segments.size() ? name.segments[at + 1] : "";
        int own = -1;
        int others = -1;
        for (const auto &[list, members] : m_lists) {
            const int fit = fitOf(before, list);
            const bool hasNext = !isPlain(next) || members.contains(next);
            if (list == m_list && (fit > 0 || hasNext))
                own = fit;
            else if (hasNext)
                others = std::max(others, fit);
        }
        if (own >= 0 || others >= 0)
            return own > others ? Owner::This : own == others ? Owner::Several : Owner::Other;
        // A library may nest its modules otherwise than the keys that it reads.
        const std::string start = joinText(before, ".") + '.';
        Segments bare[] = {before, m_list};
        for (Segments &segments : bare)
            std::erase(segments, "model");
        return bare[0] == bare[1] || (!m_move.keySections.front().empty() && !before.empty() &&
                                      before.back() == m_list.back() &&
                                      sectionsOf(m_config.original(), start) == m_move.keySections)
                   ? Owner::This
                   : Owner::Other;
    }

    /// None when its layer is gone, and nothing when they cannot be told.
    std::optional<std::vector<std::string>> namesOf(const std::string &text) const
    {
        const ModuleName name(text);
        for (std::size_t at = 0; at < name.segments.size(); ++at) {
            const std::string &segment = name.segments[at];
            const Owner owner = choosesNumbers(segment) ? ownerOf(name, at) : Owner::Other;
            if (owner == Owner::Other)
                continue;
            // In a regular expression, `1.*` is 10 to 19 too.
            const bool isOpen = text.starts_with("re:") && m_move.formerCount > 10 &&
                                text.compare(name.starts[at] + segment.size(), 2, ".*") == 0;
            const bool isOne = isNumber(segment) && !isOpen && !hasAlternatives(name);
            if (!isOne || owner == Owner::Several) {
                if (m_move.isRenumbered())
                    return std::nullopt;
                continue;
            }
            // Only weights tell where a layer went, and an adapter has none in those that it excludes.
            if (m_config.before("peft_type") && !m_numbers.contains(segment))
                return std::nullopt;
            std::vector<std::string> names;
            for (const std::int64_t number : m_move.numbersOf(*parseInteger(segment)))
                names.push_back(
                    std::string(text).replace(name.starts[at], segment.size(), std::to_string(number)));
            return names;
        }
        return std::vector{text};
    }

    const ConfigFile &m_config;
    const LayerMove &m_move;
    Segments m_list;
    std::set<std::string> m_numbers;
    /// For each list in the keys, the segments that follow its numbers.
    std::map<Segments, std::set<std::string>> m_lists;
};

/// A `*` stands for each field of a map.
std::vector<std::string> pathsFor(const ConfigFile &file, const std::string &pattern)
{
    const std::size_t star = pattern.find('*');
    if (star == std::string::npos)
        return {pattern};
    std::vector<std::string> paths;
    for (const Field &field : fieldsIn(file, pattern.substr(0, star)))
        paths.push_back(std::string(pattern).replace(star, 1, field.name));
    return paths;
}

} // namespace

bool namesLayers(const Value &modules)
{
    return std::ranges::any_of(
        modules.isList() ? modules.asList() : Value::List{modules}, [](const Value &one) {
            return one.isText() && std::ranges::any_of(ModuleName(one.asText()).segments, choosesNumbers);
        });
}

void checkModuleValues(Mending &mending)
{
    ConfigFile &config = mending.config;
    const Value &names = known("module_values");
    const auto moduleWith = [&](const Weight &weight) {
        const std::string &start = names.at("after").asText();
        return weight.key.substr(0, weight.key.find(names.at("before").asText()))
            .erase(0, weight.key.starts_with(start) ? start.size() : 0);
    };
    for (const Value &field : listIn(names, "fields")) {
        const std::string &path = field.asText();
        const Value *stated = config.before(path);
        if (!stated || !stated->isMap() || config.isPatched(path))
            continue;
        try {
            const ModulePatterns was(stated->asMap());
            const ModulePatterns is(config.after(path).asMap());
            for (const Weight &weight : mending.after) {
                const Weight *source = mending.sourceOf(weight);
                if (source && was.find(moduleWith(*source)) != is.find(moduleWith(weight)))
                    throw Error(fmt::format("it would give {} another value than it gave {}",
                                            moduleWith(weight), moduleWith(*source)));
            }
        } catch (const Error &error) {
            config.problem(
                fmt::format("{} cannot follow: {}; set it with output.config", path, error.what()));
        }
    }
}

void followModuleNames(Mending &mending, const LayerMove &move)
{
    std::optional<Renumbering> made;
    const auto renumbered = [&](const Value &stated, ConfigFile &file, const std::string &where) {
        return (made ? *made : made.emplace(mending, move)).renumbered(stated, file, where);
    };
    const auto follow = [&](ConfigFile &file, const std::string &start, const Value &patterns) {
        for (const Value &pattern : patterns.asList()) {
            for (const std::string &path : pathsFor(file, start + pattern.asText())) {
                if (const Value stated = file.after(path); !stated.isNull() && !file.isPatched(path))
                    file.follow(path, renumbered(stated, file, path));
            }
        }
    };
    const Value &names = known("module_lists");
    follow(mending.config, "", names.at("adapter"));
    for (const std::string &section : allSections(mending.config.original())) {
        for (const Value &field : known("quantisation_fields").asList())
            follow(mending.config, section + field.asText() + '.', names.at("quantisation"));
    }
    // These files are left out with the last quantised weight.
    if (std::ranges::none_of(mending.after, &Weight::isQuantised))
        return;
    for (const Field &name : names.at("files").asMap()) {
        if (ConfigFile *file = mending.follower(name.name))
            follow(*file, name.value.asText(), names.at("quantisation"));
    }
    for (const Value &name : listIn(names, "maps")) {
        if (ConfigFile *file = mending.follower(name.asText())) {
            // An earlier list's move may have rewritten it.
            const Value stated = parseJson(mending.files.read(file->name()));
            if (const Value now = renumbered(stated, *file, "it"); now != stated)
                mending.files.write(file->name(), toJson(now, JsonLayout::Indented) + '\n');
        }
    }
}

} // namespace tensorgraft::config
