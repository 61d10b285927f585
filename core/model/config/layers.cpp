#include "core/base/text.h"
#include "core/model/config/known.h"
#include "core/model/config/layer_fields.h"
#include "core/model/config/layer_tree.h"

#include <fmt/core.h>

#include <numeric>

namespace tensorgraft::config {
namespace {

using List = LayerTree::List;

/// How a config counts a list.
struct Counter {
    const Value *entry = nullptr;
    std::vector<std::string> paths;
    /// The field is absent, and the library then knows the count by itself.
    bool isImplied = false;

    bool is(const char *role) const { return entry && entry->at("role") == Value(role); }
};

/// Equal for layers with the same names and shapes.
std::string structureOf(const LayerTree &layer)
{
    std::string text;
    for (const auto &[name, weight] : layer.weights)
        text.append(name).append(formatShape(weight->tensor->shape()));
    for (const auto &[name, list] : layer.lists) {
        for (const auto &[number, member] : list)
            text += fmt::format("{}{}({})", name, number, structureOf(member));
    }
    return text;
}

/// For each layer, the former one that the library will build it like. Layers differ by what the config says
/// of them, by being the first or the last, or else by their number.
std::vector<std::int64_t> likenesses(const List &was, const std::vector<std::int64_t> &origins,
                                     const std::vector<std::string> &traits)
{
    std::vector<std::string> structures;
    for (const auto &entry : was)
        structures.push_back(structureOf(entry.second));
    const std::int64_t last = std::ssize(was) - 1;
    std::vector<std::int64_t> like(origins.size());
    for (const int ends : {0, 1, 2, 3}) {
        const auto kindOf = [&](std::int64_t origin, std::int64_t at, std::int64_t end) {
            return fmt::format("{}{}{}", (ends & 1) != 0 && at == 0, (ends & 2) != 0 && at == end,
                               traits[origin]);
        };
        std::map<std::string, std::int64_t> examples;
        bool explains = true;
        for (std::int64_t at = 0; at <= last && explains; ++at)
            explains = structures[examples.emplace(kindOf(at, at, last), at).first->second] == structures[at];
        if (!explains)
            continue;
        for (std::int64_t at = 0; at < std::ssize(like); ++at) {
            const std::int64_t origin = origins[at];
            const std::string kind = kindOf(origin, at, std::ssize(like) - 1);
            like[at] = kind == kindOf(origin, origin, last)   ? origin
                       : examples.contains(kind)              ? examples[kind]
                       : at > 0 && at + 1 == std::ssize(like) ? last
                                                              : std::min(at, last);
        }
        return like;
    }
    for (std::int64_t at = 0; at < std::ssize(like); ++at)
        like[at] = std::min(at, last);
    return like;
}

class LayerWalk {
public:
    explicit LayerWalk(Mending &mending) : m_mending(mending), m_config(mending.config) {}

    void compare(const LayerTree &was, const LayerTree &is, const std::string &start)
    {
        for (const auto &[name, weight] : was.weights) {
            if (!is.weights.contains(name))
                m_mending.missing.push_back(weight);
        }
        for (const auto &[name, weight] : is.weights) {
            const auto former = was.weights.find(name);
            if (former == was.weights.end())
                m_mending.unexpected.push_back(weight);
            else
                m_mending.pairs.push_back({former->second, weight});
        }
        for (const auto &[name, list] : was.lists) {
            const auto now = is.lists.find(name);
            if (now == is.lists.end())
                compareByNumber(list, {}, {});
            else
                compareList(list, now->second, start + std::string(name));
        }
        for (const auto &[name, list] : is.lists) {
            if (!was.lists.contains(name))
                compareByNumber({}, list, {});
        }
    }

    void finish()
    {
        // A name that could not follow has been reported already.
        if (m_hasMovedAdapter && !m_config.hasProblems())
            checkModuleValues(m_mending);
        for (const auto &[path, counts] : m_stages) {
            const Value *stated = m_config.before(path);
            if (!stated || *stated == Value(counts.first))
                m_config.require(path, counts.second, "the stages' layers", counts.first);
        }
        if (!m_hasNewDepth)
            return;
        for (const auto &[path, count] : m_toPin)
            m_config.follow(path, count);
        for (Counterparts &pair : m_mending.pairs) {
            if (std::ranges::any_of(pair.is->name, isDigit) ||
                !endsWithOneOf(known("sized_by_depth").asList(), pair.is->name))
                continue;
            pair.explained = UINT64_MAX;
            if (pair.was->tensor->shape() == pair.is->tensor->shape())
                m_config.problem(
                    fmt::format("{} has a share for each layer, and so must change with their number; "
                                "`select` the shares that stay",
                                m_mending.shown(*pair.is)));
        }
    }

private:
    void compareByNumber(const List &was, const List &is, const std::string &name)
    {
        for (const auto &[number, member] : was) {
            if (!is.contains(number))
                member.collect(m_mending.missing);
        }
        for (const auto &[number, member] : is) {
            if (was.contains(number))
                compare(was.at(number), member, name + std::to_string(number));
            else
                member.collect(m_mending.unexpected);
        }
    }

    const Counter &counterOf(const std::string &name, const List &list)
    {
        const auto [found, isNew] = m_counters.try_emplace(formOf(name));
        Counter &counter = found->second;
        if (!isNew || holdsStages(name, list))
            return counter;
        const std::string &key = list.begin()->second.first().key;
        const Sections sections = sectionsOf(m_config.original(), key);
        for (const Value &entry : known("lists").asList()) {
            if (!isListOf(entry, name) ||
                (entry.find("types") && !matchesOneOf(listIn(entry, "types"), typeOf(m_config, sections))))
                continue;
            counter = {&entry, fieldsFor(m_config, entry, key)};
            // Only a nested config leaves out what equals its class's default.
            const Value *added = entry.find("adds")         ? entry.find("adds")
                                 : sections.front().empty() ? nullptr
                                                            : entry.find("section_adds");
            if (counter.paths.empty() && added)
                counter = {&entry, {sections.front() + added->asText()}, true};
            // An adapter has its base model's layers.
            if (!counter.paths.empty() || m_mending.component.library == "peft")
                return counter;
        }
        return counter = {};
    }

    /// By the most of its weights. A layer that is made afresh is like the one that had its number.
    std::int64_t originOf(const LayerTree &layer, std::int64_t number, const std::string &list,
                          std::int64_t formerCount) const
    {
        std::vector<const Weight *> all;
        layer.collect(all);
        std::map<std::int64_t, int> votes{{std::min(number, formerCount - 1), 0}};
        for (const Weight *weight : all) {
            const Weight *source = m_mending.sourceOf(*weight);
            if (const auto origin = source ? numberIn(list, source->name) : std::nullopt;
                origin && *origin < formerCount)
                ++votes[*origin];
        }
        return std::ranges::max_element(votes, {}, &std::pair<const std::int64_t, int>::second)->first;
    }

    /// Says what the config's counts must be. False when they do not count this list.
    bool claimCount(const Counter &counter, LayerMove &move)
    {
        const std::int64_t count = std::ssize(move.origins);
        if (counter.is("stages")) {
            for (const std::string &path : counter.paths) {
                m_stages[path].first.emplace_back(move.formerCount);
                m_stages[path].second.emplace_back(count);
            }
            const Value *stated = counter.paths.empty() ? nullptr : m_config.before(counter.paths[0]);
            return counter.isImplied || (stated && stated->isList());
        }
        m_hasNewDepth |= counter.is("layers") && count != move.formerCount;
        bool isCounted = counter.paths.empty();
        const Value *beyond = counter.entry->find("beyond");
        for (const std::string &path : counter.paths) {
            const std::int64_t stated =
                m_config.integerBefore(path).value_or(counter.isImplied ? move.formerCount : -1);
            const std::string extra = sectionOf(path) + (beyond ? beyond->asText() : "");
            if (stated < move.formerCount && m_config.integerBefore(extra) == move.formerCount - stated) {
                // Layers after the model's own, which only some runtimes load.
                std::erase_if(move.origins, [&](std::int64_t origin) { return origin >= stated; });
                m_config.require(extra, count - std::ssize(move.origins), move.shown);
                move.formerCount = stated;
            }
            isCounted |= stated == move.formerCount || m_config.after(path) == Value(count);
            if (stated != move.formerCount)
                continue;
            m_config.require(path, move.origins.size(), move.shown,
                             counter.isImplied ? Value(stated) : Value());
            if (counter.isImplied && counter.entry->find("follows_another_when_absent"))
                m_toPin[path] = count;
            if (std::ranges::count(move.sections, sectionOf(path)) == 0)
                move.sections.push_back(sectionOf(path));
            move.isDecoder |=
                isInDecoder(path.substr(sectionOf(path).size())) || path.ends_with("decoder_layers");
        }
        return isCounted;
    }

    /// An adapter may have weights in only some layers. Its config names those, and each takes its rank
    /// along.
    void compareAdapted(const List &was, const List &is, LayerMove &move)
    {
        const std::string path = known("adapted_layers").asText();
        const Value *stated = m_config.before(path);
        const bool isListed =
            stated && (stated->isInteger() || (stated->isList() && !stated->asList().empty()));
        const bool isPartial = isPartialAdapter(m_config.original()) || !isContiguous(was);
        move.formerCount = was.rbegin()->first + 1;
        if (std::max(move.formerCount, is.rbegin()->first) > maxAdaptedLayers ||
            (!isPartial && !isContiguous(is))) {
            compareByNumber(was, is, move.list);
            return;
        }
        move.origins.assign(is.rbegin()->first + 1, -1);
        for (const auto &[number, layer] : is)
            move.origins[number] = originOf(layer, number, move.list, move.formerCount);
        if (isListed && !m_config.isPatched(path)) {
            const Value::List former = stated->isList() ? stated->asList() : Value::List{*stated};
            Value::List now;
            for (const auto &entry : is) {
                if (std::ranges::count(former, Value(move.origins[entry.first])) > 0)
                    now.emplace_back(entry.first);
            }
            // An empty list would stand for all layers.
            if (now.empty())
                m_config.problem(
                    fmt::format("none of {} is left in {}; set it with output.config", path, move.shown));
            const bool stays = !move.isRenumbered() && was.size() == is.size();
            m_config.require(path,
                             stays                                    ? *stated
                             : stated->isInteger() && now.size() == 1 ? now[0]
                                                                      : Value(now),
                             move.shown);
        }
        m_hasMovedAdapter |= move.isMoved();
        if (move.isMoved() || was.size() != is.size())
            followModuleNames(m_mending, move);
        for (const Value &name : known("bound_to_depth").asList()) {
            if (move.isMoved() && m_config.after(name.asText()).isList() &&
                !m_config.isPatched(name.asText()))
                m_config.problem(
                    fmt::format("{} depends on the former layers of {}; set it with output.config",
                                name.asText(), move.shown));
        }
        for (const auto &[number, layer] : is) {
            if (const auto origin = was.find(move.origins[number]); origin != was.end())
                compare(origin->second, layer, move.list + std::to_string(number));
            else
                layer.collect(m_mending.unexpected);
        }
    }

    void compareList(const List &was, const List &is, const std::string &name)
    {
        const Counter &counter = counterOf(name, was);
        const bool isAdapted = m_mending.component.library == "peft" && !counter.is("experts");
        if (!counter.entry || (!isAdapted && !isContiguous(was))) {
            compareByNumber(was, is, name);
            return;
        }
        const Weight &sample = is.begin()->second.first();
        const std::string base = sample.key.substr(
            0, sample.key.ends_with(sample.name) ? sample.key.size() - sample.name.size() : 0);
        LayerMove move{.list = name,
                       .shown = m_mending.component.prefix + base + name.substr(0, name.size() - 1),
                       .keyStart = base + name,
                       .keySections = sectionsOf(m_config.original(), sample.key),
                       .isStage = counter.is("stages"),
                       .formerCount = std::ssize(was)};
        if (isAdapted) {
            compareAdapted(was, is, move);
            return;
        }
        if (!isContiguous(is) && !counter.paths.empty()) {
            std::int64_t gap = 0;
            while (is.contains(gap))
                ++gap;
            m_config.problem(
                fmt::format("{} cannot describe {}, which has no number {} but goes on to {}; number "
                            "them from 0 without a gap, as --drop-layers does",
                            counter.paths[0], move.shown, gap, is.rbegin()->first));
            return;
        }
        for (const auto &[number, layer] : is)
            move.origins.push_back(originOf(layer, number, name, move.formerCount));
        // With the layers after the model's own.
        const LayerMove whole = move;
        const std::vector<std::int64_t> &origins = whole.origins;
        if (!isContiguous(is) || !claimCount(counter, move)) {
            compareByNumber(was, is, name);
            return;
        }
        if (move.isStage || counter.paths.empty())
            move.sections = move.keySections;

        if (whole.isMoved())
            followModuleNames(m_mending, whole);
        std::vector<std::string> traits;
        if (!counter.is("experts")) {
            traits = followLayerFields(m_mending, move);
            followLayerReferences(m_mending, move);
        }
        traits.resize(was.size(), counter.is("experts") ? "" : "beyond");
        std::vector<std::int64_t> like(was.size());
        std::iota(like.begin(), like.end(), 0);
        if (origins != like)
            like = likenesses(was, origins, traits);
        for (const auto &[number, layer] : is)
            compare(was.at(like[number]), layer, name + std::to_string(number));
    }

    Mending &m_mending;
    ConfigFile &m_config;
    /// By the form of the list's name.
    std::map<std::string, Counter> m_counters;
    /// By path, the counts before and after.
    std::map<std::string, std::pair<Value::List, Value::List>> m_stages;
    std::map<std::string, std::int64_t> m_toPin;
    bool m_hasNewDepth = false;
    bool m_hasMovedAdapter = false;
};

} // namespace

void followLayers(Mending &mending)
{
    LayerWalk walk(mending);
    walk.compare(LayerTree(mending.before), LayerTree(mending.after), "");
    walk.finish();
}

} // namespace tensorgraft::config
