#include "core/model/config/layer_fields.h"

#include "core/base/json.h"
#include "core/model/config/known.h"

#include <fmt/core.h>

namespace tensorgraft::config {
namespace {

bool isSet(const Value *value)
{
    return value && !value->isNull() && *value != Value(false) && *value != Value(0);
}

/// 0, 1, 2 and so on: all layers, and not an entry for each.
bool countsUp(const Value::List &list)
{
    std::int64_t at = 0;
    return list.size() > 2 &&
           std::ranges::all_of(list, [&](const Value &entry) { return entry == Value(at++); });
}

class LayerFields {
public:
    LayerFields(ConfigFile &config, const LayerMove &move)
        : m_config(config), m_move(move), m_traits(move.formerCount)
    {
    }

    std::vector<std::string> follow()
    {
        for (const std::string &section : m_move.sections) {
            for (const Field &field : fieldsIn(m_config, section)) {
                if (m_move.isDecoder == (field.name.find("decoder") != std::string::npos) && !m_move.isStage)
                    followField(section, field);
                if (m_move.isMoved())
                    checkBound(section, field);
            }
            checkType(section);
            for (const Value &period : known("periods").asList())
                followPeriod(section, period);
            for (const Field &runs : known("runs").asMap()) {
                const std::string list = section + runs.value.asText();
                if (m_move.isMoved() && m_config.before(section + runs.name) && m_config.before(list))
                    m_config.follow(section + runs.name,
                                    Value::List{Value(Value::List{m_config.after(list), 1})});
            }
        }
        return m_traits;
    }

private:
    std::int64_t count() const { return std::ssize(m_move.origins); }

    /// Notes what each former layer was, and returns the same for the present ones.
    template <typename TraitOf>
    Value::List carried(const TraitOf &traitOf)
    {
        for (std::int64_t at = 0; at < m_move.formerCount; ++at)
            m_traits[at] += toJson(traitOf(at)) + ' ';
        Value::List now;
        for (const std::int64_t origin : m_move.origins)
            now.emplace_back(traitOf(origin));
        return now;
    }

    void cannotFollow(const std::string &path, const std::string &cause)
    {
        if (!m_config.isPatched(path))
            m_config.problem(
                fmt::format("{} {}; choose other layers, or set it with output.config", path, cause));
    }

    void followField(const std::string &section, const Field &field)
    {
        const std::string path = section + field.name;
        const Value &value = field.value;
        if (value.isList() && matchesOneOf(known("members").asList(), field.name)) {
            followMembers(path, value.asList());
        } else if (value.isList() && matchesOneOf(known("anchors").asList(), field.name)) {
            followAnchors(path, value.asList());
        } else if (const Value *condition = known("leading").find(field.name)) {
            if (value.isInteger())
                followLeading(path, value.asInteger(),
                              condition->isNull() || (isSet(m_config.before(section + condition->asText())) &&
                                                      !isSet(m_config.before(section + "layer_types"))));
        } else if (matchesOneOf(known("last_of_leading").asList(), field.name)) {
            if (const std::optional<std::int64_t> last = m_config.integerBefore(path))
                followLeading(path, *last + 1, true, -1);
        } else if (value.isText() && field.name.ends_with("_pattern")) {
            followLetters(path, value.asText());
        } else if (value.isMap() && field.name == "per_layer_config") {
            followNumbered(path, value.asMap());
        } else if (!known("taps").find(field.name) && !known("runs").find(field.name) &&
                   !matchesOneOf(known("never_per_layer").asList(), field.name)) {
            const bool isNumbers = value.isList() && countsUp(value.asList()) &&
                                   matchesOneOf(listIn(known("may_number_layers"), "lists"), field.name);
            if (value.isList() && std::ssize(value.asList()) == m_move.formerCount && !isNumbers)
                followList(path, value.asList(), matchesOneOf(known("per_layer").asList(), field.name));
            else
                checkNumbers(path, field);
        }
    }

    /// An unknown field that may number layers, from 0 or from 1, holds only while all up to those stay.
    void checkNumbers(const std::string &path, const Field &field)
    {
        const Value &names = known("may_number_layers");
        if (!m_move.isMoved() || m_config.isRequired(path) ||
            !matchesOneOf(listIn(names, field.value.isList() ? "lists" : "numbers"), field.name) ||
            matchesOneOf(listIn(names, "except"), field.name))
            return;
        std::int64_t last = -1;
        for (const Value &number : field.value.isList() ? field.value.asList() : Value::List{field.value}) {
            if (!number.isInteger() || number.asInteger() > m_move.formerCount)
                return;
            last = std::max(last, number.asInteger());
        }
        std::int64_t unmoved = 0;
        while (unmoved < count() && m_move.origins[unmoved] == unmoved)
            ++unmoved;
        if (last >= unmoved)
            cannotFollow(path,
                         fmt::format("may hold the numbers of layers of {}, which change", m_move.shown));
    }

    /// Layers for each of which there are weights elsewhere, in the same order.
    void followAnchors(const std::string &path, const Value::List &layers)
    {
        std::vector<std::int64_t> now;
        for (const Value &layer : layers) {
            const std::vector<std::int64_t> numbers =
                m_move.numbersOf(layer.isInteger() ? layer.asInteger() : -1);
            if (numbers.size() == 1 && (now.empty() || now.back() < numbers[0]))
                now.push_back(numbers[0]);
        }
        if (now.size() == layers.size())
            m_config.follow(path, Value::listOf(now));
        else if (m_move.isMoved())
            cannotFollow(path, fmt::format("names layers of {} that have weights elsewhere, and so must stay",
                                           m_move.shown));
    }

    /// Some models' code does without a field what checkBound() looks for.
    void checkType(const std::string &section)
    {
        const std::string type = typeOf(m_config, {section});
        if (m_move.isRenumbered() && matchesOneOf(known("types_bound_to_number").asList(), type))
            m_config.problem(
                fmt::format("{}model_type is {}, in which a layer's result depends on its number, "
                            "and that changes in {}",
                            section, type, m_move.shown));
        else if (count() != m_move.formerCount && matchesOneOf(known("types_bound_to_depth").asList(), type))
            m_config.problem(
                fmt::format("{}model_type is {}, in which the layers' results depend on how many "
                            "there are, and that changes in {}",
                            section, type, m_move.shown));
    }

    void followList(const std::string &path, const Value::List &list, bool isKnown)
    {
        // Shorter lists of other things are as long as the model is deep by chance.
        constexpr std::int64_t beyondChance = 6;
        if (!isKnown) {
            if (m_move.isMoved() && m_move.formerCount >= beyondChance)
                cannotFollow(path, fmt::format("may have an entry for each layer of {}", m_move.shown));
            return;
        }
        m_config.follow(path, carried([&](std::int64_t at) { return list[at]; }));
        if (const Value stated = m_config.after(path);
            stated.isList() && std::ssize(stated.asList()) != count())
            m_config.problem(fmt::format("output.config gives {} {} entries, but {} has {} layers", path,
                                         stated.asList().size(), m_move.shown, count()));
    }

    void followLetters(const std::string &path, const std::string &letters)
    {
        if (std::ssize(letters) != m_move.formerCount)
            return;
        std::string now;
        for (const Value &letter : carried([&](std::int64_t at) { return letters.substr(at, 1); }))
            now += letter.asText();
        m_config.follow(path, now);
    }

    void followNumbered(const std::string &path, const Value::Map &entries)
    {
        std::map<std::int64_t, Value> byNumber;
        for (const Field &entry : entries)
            byNumber[std::strtoll(entry.name.c_str(), nullptr, 10)] = entry.value;
        const Value::List values = carried([&](std::int64_t at) { return byNumber[at]; });
        Value::Map now;
        for (std::int64_t at = 0; at < count(); ++at) {
            if (!values[at].isNull())
                now.push_back({std::to_string(at), values[at]});
        }
        if (m_move.isMoved())
            m_config.follow(path, now);
    }

    void followMembers(const std::string &path, const Value::List &members)
    {
        const Value::List flags =
            carried([&](std::int64_t at) { return std::ranges::count(members, Value(at)) > 0; });
        Value::List now;
        for (std::int64_t at = 0; at < count(); ++at) {
            if (flags[at].asBool())
                now.emplace_back(at);
        }
        if (m_move.isMoved())
            m_config.follow(path, now);
    }

    /// A field that counts the first layers, which are of another kind, or with `plus` numbers the last.
    void followLeading(const std::string &path, std::int64_t leading, bool isDecisive, std::int64_t plus = 0)
    {
        const Value::List flags = carried([&](std::int64_t at) { return at < leading; });
        const std::int64_t now = std::ranges::count(flags, Value(true));
        if (!m_move.isMoved() || (leading > m_move.formerCount && leading >= count()))
            return;
        if (std::ranges::is_partitioned(flags, &Value::asBool) && now + plus >= 0)
            m_config.follow(path, now + plus);
        else if (isDecisive)
            cannotFollow(
                path, fmt::format("counts the first layers of {}, which no longer come first", m_move.shown));
    }

    void checkBound(const std::string &section, const Field &field)
    {
        if (!isSet(&field.value) || field.value == Value(-1))
            return;
        if (m_move.isRenumbered() && matchesOneOf(known("bound_to_number").asList(), field.name))
            cannotFollow(section + field.name,
                         fmt::format("makes a layer's result depend on its number, which changes in {}",
                                     m_move.shown));
        if (matchesOneOf(known("bound_to_depth").asList(), field.name))
            cannotFollow(section + field.name,
                         fmt::format("depends on the former layers of {}", m_move.shown));
    }

    /// A field by which every nth layer is of another kind, unless a list says it for each.
    void followPeriod(const std::string &section, const Value &entry)
    {
        const auto pathOf = [&](const char *name) {
            return entry.find(name) && entry.at(name).isText() ? section + entry.at(name).asText() : "";
        };
        const std::string path = pathOf("field");
        const std::string list = pathOf("list");
        std::int64_t period = m_config.integerBefore(path).value_or(0);
        if (const Value *defaults = entry.find("defaults"); defaults && period == 0) {
            const std::string type = typeOf(m_config, {section});
            for (const Field &usual : defaults->asMap())
                period = matches(usual.name, type) ? usual.value.asInteger() : period;
        }
        const Value *listed = m_config.before(list);
        if (period < 2 || (listed && listed->isList() && !listed->asList().empty()))
            return;
        const std::int64_t offset =
            entry.find("offset") ? m_config.integerBefore(pathOf("offset")).value_or(0) : period - 1;
        const Value::List flags = carried([&](std::int64_t at) { return at % period == offset; });
        bool holds = true;
        Value::List values;
        for (std::int64_t at = 0; at < count(); ++at) {
            holds &= flags[at].asBool() == (at % period == offset);
            if (entry.find("values"))
                values.push_back(listIn(entry, "values")[flags[at].asBool() ? 0 : 1]);
        }
        if (holds || m_config.isPatched(list))
            return;
        const std::string cause =
            fmt::format("goes by the number of a layer, with a period of {}, and the layers "
                        "of {} would change their kind",
                        period, m_move.shown);
        if (!values.empty() && !m_config.isPatched(path))
            m_config.follow(list, values);
        else if (path.empty())
            m_config.problem(fmt::format("{} {}; drop whole periods", entry.at("name").asText(), cause));
        else
            cannotFollow(path, cause);
    }

    ConfigFile &m_config;
    const LayerMove &m_move;
    std::vector<std::string> m_traits;
};

} // namespace

std::vector<std::string> followLayerFields(Mending &mending, const LayerMove &move)
{
    return LayerFields(mending.config, move).follow();
}

} // namespace tensorgraft::config
