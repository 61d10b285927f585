#include "core/base/text.h"
#include "core/model/config/known.h"
#include "core/model/config/mending.h"

#include <fmt/core.h>

#include <unordered_set>

namespace tensorgraft::config {
namespace {

/// The start of the name, if it is that of a part which a model may have or lack; otherwise empty.
std::string headOf(const Mending &mending, const Weight &weight)
{
    const std::string &name = weight.name;
    const std::string &library = mending.component.library;
    if (library == "timm")
        return isClassifier(mending.config, weight) ? std::string(moduleOf(name)) : "";
    if (library != "transformers")
        return {};
    for (std::size_t end = 0; end != std::string::npos;) {
        end = name.find('.', end + 1);
        if (std::string start = name.substr(0, end); endsWithOneOf(known("heads").asList(), start))
            return start;
    }
    return {};
}

class KeyCheck {
public:
    explicit KeyCheck(const Mending &mending) : m_mending(mending)
    {
        for (const Weight *weight : mending.missing)
            m_gone.insert(weight);
    }

    /// The library makes it from another, or a model without that head does not ask for it.
    bool mayBeMissing(const Weight &weight)
    {
        if (isTwin(weight) || isTiedOutput(weight))
            return true;
        const std::string head = headOf(m_mending, weight);
        return !head.empty() && cached(head, [&] {
            return std::ranges::none_of(
                m_mending.after, [&](const Weight &other) { return other.name.starts_with(head + '.'); });
        });
    }

    /// A head that is added whole, and is not another under a new name.
    bool mayBeAdded(const Weight &weight)
    {
        if (isTwin(weight))
            return true;
        const std::string head = headOf(m_mending, weight);
        if (head.empty() || m_gone.contains(m_mending.sourceOf(weight)))
            return false;
        if (isTiedOutput(weight))
            return true;
        // A bias for an output layer that has none would be ignored.
        const bool isLoneBias = weight.name.ends_with(".bias") &&
                                std::ranges::none_of(m_mending.unexpected, [&](const Weight *other) {
                                    return other->name.starts_with(head + '.') && other->tensor->rank() > 1 &&
                                           !isTiedOutput(*other);
                                });
        return !isLoneBias;
    }

private:
    template <typename Find>
    bool cached(const std::string &question, const Find &find)
    {
        const auto [answer, isNew] = m_answers.try_emplace(question);
        if (isNew)
            answer->second = find();
        return answer->second;
    }

    bool isTwin(const Weight &weight)
    {
        return std::ranges::any_of(known("twins").asList(), [&](const Value &twins) {
            return endsWithOneOf(listIn(twins, "copies"), weight.name) &&
                   cached(describe(twins.at("of")), [&] {
                       return std::ranges::any_of(m_mending.after, [&](const Weight &other) {
                           return endsWithOneOf(listIn(twins, "of"), other.name);
                       });
                   });
        });
    }

    bool isTiedOutput(const Weight &weight) const
    {
        return m_mending.component.library == "transformers" && weight.tensor->rank() == 2 &&
               endsWithOneOf(known("output_layers").asList(), moduleOf(weight.name));
    }

    const Mending &m_mending;
    std::unordered_set<const Weight *> m_gone;
    std::map<std::string, bool> m_answers;
};

/// What the patch takes responsibility for, by setting fields that decide which weights there are.
class Settled {
public:
    explicit Settled(const ConfigFile &config)
    {
        const Sections sections = allSections(config.original());
        for (const std::string &path : config.patchedPaths()) {
            const auto section =
                std::ranges::find_if(sections, [&](const auto &one) { return path.starts_with(one); });
            const std::string field = path.substr(section->size());
            for (const Value &entry : known("deciding_keys").asList()) {
                if (config.isRequired(path) || !matchesOneOf(listIn(entry, "fields"), field))
                    continue;
                std::ranges::copy(listIn(entry, "keys"), std::back_inserter(m_patterns));
                m_wholeModules |= entry.find("whole_modules") != nullptr;
            }
        }
    }

    /// `modules` are those of the other side.
    bool covers(const Weight &weight, const std::unordered_set<std::string_view> &modules) const
    {
        return matchesOneOf(m_patterns, weight.name) ||
               (m_wholeModules && !modules.contains(outermostOf(weight)));
    }

    static std::string_view outermostOf(const Weight &weight)
    {
        return std::string_view(weight.name).substr(0, weight.name.find('.'));
    }

private:
    Value::List m_patterns;
    bool m_wholeModules = false;
};

std::unordered_set<std::string_view> modulesOf(const Weights &weights)
{
    std::unordered_set<std::string_view> modules;
    for (const Weight &weight : weights)
        modules.insert(Settled::outermostOf(weight));
    return modules;
}

/// The class that the config names has lost its head to another, and would be given a random one.
void checkClass(Mending &mending)
{
    const auto isOfTask = [&](const Weight *weight) {
        const std::string head = headOf(mending, *weight);
        return !head.empty() && !endsWithOneOf(known("taskless_heads").asList(), head);
    };
    const auto lost = std::ranges::find_if(mending.missing, isOfTask);
    const auto gained = std::ranges::find_if(mending.unexpected, isOfTask);
    const Value classes = mending.config.after("architectures");
    if (lost != mending.missing.end() && gained != mending.unexpected.end() && classes.isList() &&
        !mending.config.isPatched("architectures"))
        mending.config.problem(
            fmt::format("architectures is still {}, though {} takes the place of {}; name the "
                        "new class with output.config",
                        describe(classes), mending.shown(**gained), mending.shown(**lost)));
}

} // namespace

void checkKeys(Mending &mending)
{
    const Settled settled(mending.config);
    const std::unordered_set<std::string_view> formerModules = modulesOf(mending.before);
    const std::unordered_set<std::string_view> presentModules = modulesOf(mending.after);
    KeyCheck check(mending);
    std::vector<std::string> missing;
    std::vector<std::string> unexpected;
    for (const Weight *weight : mending.missing) {
        if (!settled.covers(*weight, presentModules) && !check.mayBeMissing(*weight))
            missing.push_back(mending.shown(*weight));
    }
    for (const Weight *weight : mending.unexpected) {
        if (!settled.covers(*weight, formerModules) && !check.mayBeAdded(*weight))
            unexpected.push_back(mending.shown(*weight));
    }
    std::vector<std::string> causes;
    if (!missing.empty())
        causes.push_back(fmt::format("ask for {} that the output lacks, like {}",
                                     counted(std::ssize(missing), "weight"), listSome(missing)));
    if (!unexpected.empty())
        causes.push_back(fmt::format("have no place for {}: {}", counted(std::ssize(unexpected), "weight"),
                                     listSome(unexpected)));
    if (causes.empty())
        checkClass(mending);
    else
        mending.config.problem(
            fmt::format("with this config, {} would {}; describe the new model with output.config "
                        "or output.files, give a --target, or write one file",
                        mending.component.library, joinText(causes, ", and would ")));
}

} // namespace tensorgraft::config
