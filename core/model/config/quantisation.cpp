// A library builds its quantised modules from the config alone, and reads whatever lies there as their codes.

#include "core/base/text.h"
#include "core/model/adapters/loaded_names.h"
#include "core/model/config/exceptions.h"
#include "core/model/config/known.h"
#include "core/model/config/mending.h"
#include "core/model/encodings/scheme.h"

#include <fmt/core.h>

#include <unordered_set>

namespace tensorgraft::config {
namespace {

/// The paths of the maps that describe a quantisation, before the conversion or after it.
std::vector<std::string> schemePaths(const ConfigFile &config)
{
    std::vector<std::string> paths;
    for (const std::string &section : allSections(config.original())) {
        for (const Value &name : known("quantisation_fields").asList()) {
            const std::string path = section + name.asText();
            if ((config.before(path) && config.before(path)->isMap()) || config.after(path).isMap())
                paths.push_back(path);
        }
    }
    return paths;
}

/// `name` is a path inside such a map.
bool listsModules(const std::string &name)
{
    return matchesOneOf(known("quantisation_choices").asList(), name) ||
           std::ranges::any_of(listIn(known("module_lists"), "quantisation"), [&](const Value &list) {
               return matches(list.asText(), name) || matches(list.asText() + ".*", name);
           });
}

/// Those that the patch gives another value, without `holder`.
std::vector<std::string> changedIn(const ConfigFile &config, const std::string &holder)
{
    const auto said = [](const Value &value) {
        return value.isMap() && value.asMap().empty() ? Value() : value;
    };
    std::vector<std::string> names;
    for (const std::string &path : config.patchedPaths()) {
        const Value *before = config.before(path);
        if (path.starts_with(holder + '.') && said(config.after(path)) != said(before ? *before : Value()))
            names.push_back(path.substr(holder.size() + 1));
    }
    return names;
}

/// Whether the field, inside the map at `holder`, leaves the meaning of the stored codes alone.
bool isOption(const ConfigFile &config, const std::string &holder, const std::string &name)
{
    const Value *method = known("exceptions").find(encodings::textOf(config.after(holder + ".quant_method")));
    return matchesOneOf(known("quantisation_options").asList(), name) ||
           (method && matchesOneOf(listIn(*method, "options"), name));
}

/// In a file beside the config, or in a field that another library reads.
bool isStatedElsewhere(const Mending &mending)
{
    const auto isSet = [&](const Value &field) { return mending.config.after(field.asText()).isMap(); };
    const auto has = [&](const std::string &name) {
        return mending.files.has(mending.component.prefix + name);
    };
    const Value &lists = known("module_lists");
    return std::ranges::any_of(known("foreign_quantisation_fields").asList(), isSet) ||
           std::ranges::any_of(lists.at("files").asMap(), has, &Field::name) ||
           std::ranges::any_of(listIn(lists, "maps"), has, &Value::asText);
}

bool haveSameRoles(const Composite &a, const Composite &b)
{
    return a.encoding == b.encoding &&
           encodings::fieldOf(a.settings, "parts") == encodings::fieldOf(b.settings, "parts");
}

/// Whether the config that described the weights before describes this one too. `kinds` has one of each.
bool isStoredAsBefore(const Weight &weight, const Weight *source, const std::vector<const Composite *> &kinds)
{
    const Composite &now = *weight.stored;
    if (!source || !source->stored || source->tensor->shape() != weight.tensor->shape())
        return std::ranges::any_of(kinds, [&](const Composite *kind) { return haveSameRoles(*kind, now); });
    const Composite &was = *source->stored;
    // The second part holds the scales, whose shape tells the size of a group.
    const auto scalesOf = [](const Composite &one) {
        return one.parts.size() > 1 && one.parts[1].tensor ? one.parts[1].tensor->shape() : Shape();
    };
    return was.encoding == now.encoding && was.settings == now.settings && scalesOf(was) == scalesOf(now);
}

/// For weights that come from a further source.
void checkStoredAsBefore(Mending &mending, const std::string &holder)
{
    std::vector<const Composite *> kinds;
    for (const Weight &weight : mending.before) {
        const auto isAlike = [&](const Composite *kind) { return haveSameRoles(*kind, *weight.stored); };
        if (weight.stored && std::ranges::none_of(kinds, isAlike))
            kinds.push_back(weight.stored);
    }
    std::vector<std::string> others;
    for (const Weight &weight : mending.after) {
        if (weight.stored && !kinds.empty() && !isStoredAsBefore(weight, mending.sourceOf(weight), kinds))
            others.push_back(mending.shown(weight));
    }
    if (!others.empty())
        mending.config.problem(
            fmt::format("{} describes another quantisation than that of {}; decode all with --dtype", holder,
                        listSome(others)));
}

/// Whether a library could take it for the weight of a linear layer.
bool mayBeLinear(const Weight &weight)
{
    return weight.tensor->rank() == 2 && weight.key.ends_with(".weight") &&
           !endsWithOneOf(known("embeddings").asList(), moduleOf(weight.name)) &&
           !endsWithOneOf(known("other_tables").asList(), moduleOf(weight.name));
}

std::vector<std::string> keysOf(const Weights &weights)
{
    std::vector<std::string> keys;
    keys.reserve(weights.size());
    for (const Weight &weight : weights)
        keys.push_back(weight.key);
    return keys;
}

/// Finds the weights that are plain where the library would build a quantised module, and the reverse. It
/// trusts what the conversion leaves as it was.
class ExceptionCheck {
public:
    /// By their names in the loaded model, which the exceptions go by.
    std::vector<std::string> plain;
    std::vector<std::string> quantised;

    ExceptionCheck(const Mending &mending, const std::string &holder)
        : m_mending(mending), m_names(mending.config.original(), keysOf(mending.after)),
          m_isListPatched(std::ranges::any_of(changedIn(mending.config, holder), listsModules))
    {
        const Value *before = mending.config.before(holder);
        if (mending.component.library == "transformers" && before) {
            m_before = Exceptions::of(*before);
            m_after = Exceptions::of(schemeAfter(holder));
        }
        for (const Weight &weight : mending.before) {
            if (weight.isQuantised)
                m_quantisedForms.insert(formOf(weight.key));
        }
        for (const Weight &weight : mending.after)
            add(weight);
    }

    /// Empty where that is not known.
    std::string field() const { return m_after ? m_after->field() : ""; }

private:
    /// With the lists that follow the layers.
    Value schemeAfter(const std::string &holder) const
    {
        Value scheme = m_mending.config.after(holder);
        for (const Field &field : Value::Map(scheme.asMap()))
            scheme.set(field.name, m_mending.config.after(holder + '.' + field.name));
        return scheme;
    }

    bool isIn(const Exceptions &exceptions, const Weight &weight) const
    {
        return exceptions.has(std::string(moduleOf(m_names.of(weight.key))), weight.name);
    }

    void add(const Weight &weight)
    {
        const Weight *was = m_mending.sourceOf(weight);
        if (const auto same = m_mending.byKey.find(weight.key); !was && same != m_mending.byKey.end())
            was = same->second;
        const bool isAsItWas = was && was->isQuantised == weight.isQuantised;
        if (isAsItWas && was->key == weight.key && !m_isListPatched)
            return;
        const bool wasQuantised = was ? was->isQuantised : m_quantisedForms.contains(formOf(weight.key));
        const std::string name = m_names.of(weight.key);
        if (!m_before || !m_after || !m_names.isSure(name)) {
            if (wasQuantised && !weight.isQuantised && !m_isListPatched)
                plain.push_back(name);
        } else if (weight.isQuantised) {
            if (isIn(*m_after, weight) && !(isAsItWas && isIn(*m_before, *was)))
                quantised.push_back(name);
        } else if (wasQuantised || (mayBeLinear(weight) && needsException(weight, was))) {
            if (!isIn(*m_after, weight))
                plain.push_back(name);
        }
    }

    /// One that was plain without an exception is no linear layer, unless it has become a head.
    bool needsException(const Weight &weight, const Weight *was) const
    {
        return !was || isIn(*m_before, *was) ||
               (was->key != weight.key &&
                endsWithOneOf(known("output_layers").asList(), moduleOf(weight.name)));
    }

    const Mending &m_mending;
    LoadedNames m_names;
    bool m_isListPatched;
    std::optional<Exceptions> m_before;
    std::optional<Exceptions> m_after;
    std::unordered_set<std::string> m_quantisedForms;
};

} // namespace

void followQuantisation(Mending &mending, bool isStated)
{
    ConfigFile &config = mending.config;
    const std::vector<std::string> paths = schemePaths(config);
    const bool wasQuantised = std::ranges::any_of(mending.before, &Weight::isQuantised);
    const auto quantised = std::ranges::find_if(mending.after, &Weight::isQuantised);
    if (quantised == mending.after.end()) {
        for (const std::string &path : wasQuantised ? paths : std::vector<std::string>()) {
            if (!config.after(path).isNull() && config.isPatched(path))
                config.problem(
                    fmt::format("output.config keeps {}, but no weight is quantised any more", path));
            config.follow(path, {});
        }
        return;
    }
    const std::string example = mending.shown(*quantised);
    if (paths.empty()) {
        // A folder that was so already is read by some other program.
        if ((isStated || !wasQuantised) && mending.component.library != "peft" && !isStatedElsewhere(mending))
            config.problem(
                fmt::format("it states no quantisation, so the library would take the codes of {} for "
                            "its values; decode the weights with --dtype",
                            example));
        return;
    }
    if (std::ranges::all_of(paths, [&](const std::string &path) { return config.after(path).isNull(); })) {
        config.problem(
            fmt::format("output.config removes {}, but {} is still quantised; decode it with --dtype",
                        paths.back(), example));
        return;
    }
    for (const std::string &path : paths) {
        for (const std::string &name :
             config.before(path) ? changedIn(config, path) : std::vector<std::string>()) {
            if (!listsModules(name) && !isOption(config, path, name))
                config.problem(
                    fmt::format("output.config changes {}.{}, by which the library reads quantised "
                                "weights such as {}, and those do not follow",
                                path, name, example));
        }
    }
    if (!isStated)
        checkStoredAsBefore(mending, paths.back());
}

void checkExceptions(Mending &mending)
{
    ConfigFile &config = mending.config;
    std::vector<std::string> paths = schemePaths(config);
    std::erase_if(paths, [&](const std::string &path) { return !config.after(path).isMap(); });
    if (paths.empty() || std::ranges::none_of(mending.after, &Weight::isQuantised))
        return;
    const std::string &holder = paths.back();
    const ExceptionCheck check(mending, holder);
    const std::string list = check.field().empty() ? "its exceptions" : holder + '.' + check.field();
    if (!check.plain.empty())
        config.problem(fmt::format("{} says that {} quantised: {}; decode all with --dtype, or set {} with "
                                   "output.config, so that it names every plain layer in full",
                                   holder,
                                   counted(std::ssize(check.plain), "plain weight") +
                                       (check.plain.size() == 1 ? " is" : " are"),
                                   listSome(check.plain), list));
    if (!check.quantised.empty())
        config.problem(
            fmt::format("{} exempts {}, which the output has quantised; decode with --dtype, or change "
                        "that list with output.config",
                        list, listSome(check.quantised)));
}

} // namespace tensorgraft::config
