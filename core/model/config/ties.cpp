#include "core/model/config/known.h"
#include "core/model/config/mending.h"

#include <fmt/core.h>

namespace tensorgraft::config {
namespace {

constexpr const char *tieField = "tie_word_embeddings";

/// The output layer, and the embedding that it could be tied to. Either may be null.
struct Tables {
    const Weight *head = nullptr;
    const Weight *embedding = nullptr;

    explicit Tables(const Weights &weights)
    {
        for (const Weight &weight : weights) {
            if (weight.tensor->rank() != 2 || formOf(weight.name).find('#') != std::string::npos)
                continue;
            if (endsWithOneOf(known("output_layers").asList(), moduleOf(weight.name)))
                head = &weight;
            else if (endsWithOneOf(known("embeddings").asList(), moduleOf(weight.name)) &&
                     (!embedding || isInDecoder(weight.key)))
                embedding = &weight;
        }
    }

    bool areAlike() const { return head && embedding && head->tensor->shape() == embedding->tensor->shape(); }
    bool areEqual(const Context &context) const
    {
        return areAlike() && haveSameValues(head->tensor, embedding->tensor, context);
    }
};

/// The end of a key that the library makes by the same tie, and that the output lacks; or empty.
std::string lackingTwin(const Weights &weights)
{
    const auto has = [&](const Value::List &patterns) {
        return std::ranges::any_of(
            weights, [&](const Weight &weight) { return endsWithOneOf(patterns, weight.name); });
    };
    for (const Value &twins : known("twins").asList()) {
        if (!has(listIn(twins, "of")) || (twins.find("beside") && !has(listIn(twins, "beside"))))
            continue;
        for (const Value &copy : listIn(twins, "copies")) {
            if (!has({copy}))
                return copy.asText();
        }
    }
    return {};
}

bool needsHead(const ConfigFile &config)
{
    const Value classes = config.after("architectures");
    return classes.isList() && std::ranges::any_of(classes.asList(), [](const Value &name) {
               return name.isText() && matchesOneOf(known("with_output_layer").asList(), name.asText());
           });
}

} // namespace

void followTies(Mending &mending)
{
    const Tables was(mending.before);
    const Tables is(mending.after);
    if (mending.component.library != "transformers" || !is.embedding)
        return;
    ConfigFile &config = mending.config;
    const Sections sections = sectionsOf(config.original(), is.embedding->key);
    std::vector<std::string> paths;
    for (const std::string &section : sections) {
        if (config.before(section + tieField) || config.isPatched(section + tieField))
            paths.push_back(section + tieField);
    }
    if (paths.empty())
        paths = {sections.front() + tieField, tieField};
    const auto says = [&](bool flag, bool isAfter) {
        return std::ranges::any_of(paths, [&](const std::string &path) {
            return isAfter ? config.flagAfter(path) == Value(flag)
                           : config.before(path) && *config.before(path) == Value(flag);
        });
    };
    const auto require = [&](bool flag, const std::string &witness) {
        for (const std::string &path : paths)
            config.require(path, flag, witness);
    };
    const bool wasUntied = says(false, false) && !says(true, false);
    const bool isUntied = says(false, true) && !says(true, true);

    if (!is.head) {
        const bool hasLostHead =
            was.areAlike() && !says(true, false) && (wasUntied || !was.areEqual(mending.context));
        if (needsHead(config) && (hasLostHead || (isUntied && !wasUntied)))
            require(true, "a model without an output layer of its own");
        return;
    }
    const auto isUntouched = [&](const Weight *now, const Weight *former) {
        return former && now->uncast == former->tensor;
    };
    const bool isTiedByPatch = wasUntied && !isUntied;
    if (isUntied || !is.areAlike() ||
        (!isTiedByPatch && isUntouched(is.head, was.head) && isUntouched(is.embedding, was.embedding)) ||
        is.areEqual(mending.context) || (!isTiedByPatch && was.head && !was.areEqual(mending.context)))
        return;

    const std::string witness =
        fmt::format("{}, which differs from {}", mending.shown(*is.head), mending.shown(*is.embedding));
    const std::string twin = lackingTwin(mending.after);
    if (!isTiedByPatch && matchesOneOf(known("tying_also_scales").asList(), typeOf(config, sections)))
        config.problem(
            fmt::format("{} must be false for {}, but in this model that also changes the scale of the "
                        "outputs; scale the layer to suit, and set it with output.config",
                        paths[0], witness));
    else if (!isTiedByPatch && !twin.empty())
        config.problem(
            fmt::format("{} must be false for {}, and the library then needs {} too; add it as a copy",
                        paths[0], witness, twin));
    else
        require(false, witness);
}

} // namespace tensorgraft::config
