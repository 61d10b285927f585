#include "core/match/rules/generalise.h"

#include "core/base/text.h"
#include "core/match/rules/index_formula.h"
#include "core/recipe/format_recipe.h"

#include <set>
#include <unordered_set>

namespace tensorgraft::matching {
namespace {

/// The keys that rules are matched against, by skeleton.
class KeysBySkeleton {
public:
    KeysBySkeleton(const Keys &keys, const Context &context)
    {
        for (const std::string_view key : keys) {
            context.throwIfStopped();
            NumberedKey numbered(key);
            m_keys[numbered.skeleton].emplace_back(key, std::move(numbered.numbers));
        }
    }

    OtherKeys otherKeys(const std::string &skeleton, const std::unordered_set<std::string_view> &own) const
    {
        OtherKeys found;
        for (const auto &[key, numbers] : m_keys.at(skeleton)) {
            if (!own.contains(key))
                found.push_back(&numbers);
        }
        return found;
    }

    /// Whether a capture in place of the mark at `at` could meet anything but that number.
    bool needsDigits(const std::string &skeleton, std::size_t at) const
    {
        const std::string_view before(skeleton.data(), at);
        const auto ends = [](const std::string &text, std::size_t i) {
            return i == text.size() || isSeparator(text[i]);
        };
        if (!ends(skeleton, at + 1) || m_keys.size() > manySkeletons)
            return true;
        for (auto key = m_keys.lower_bound(before); key != m_keys.end() && key->first.starts_with(before);
             ++key) {
            if (!ends(key->first, at) && (key->first[at] != NumberedKey::mark || !ends(key->first, at + 1)))
                return true;
        }
        return false;
    }

    /// How many different last segments follow that text.
    std::size_t leavesAfter(std::string_view parent) const
    {
        std::size_t count = 0;
        for (auto key = m_keys.lower_bound(parent); key != m_keys.end() && key->first.starts_with(parent);
             ++key)
            count += lastSegment(key->first).size() + parent.size() == key->first.size() ? 1 : 0;
        return count;
    }

private:
    static constexpr std::size_t manySkeletons = 5000;

    std::map<std::string, std::vector<std::pair<std::string_view, Numbers>>, std::less<>> m_keys;
};

std::string signatureOf(const LinkMethod &method)
{
    std::string text = describe(method.doubts) + (method.also ? "\n+" : "\n");
    for (const OpStep &op : method.ops)
        text += formatOp(op) + op.when + '\n';
    return text;
}

GeneralRule ruleFor(const TensorLinks &links, std::vector<std::size_t> own)
{
    const LinkMethod &method = *links[own.front()].method;
    return {{.ops = method.ops, .also = method.also, .doubt = describe(method.doubts)}, std::move(own)};
}

/// Links whose keys have the same skeletons, and that do the same.
struct Family {
    std::vector<NumberedKey> keys;
    std::vector<Row> rows;
    bool exact = true;
};

std::vector<GeneralRule> rulesFor(const Family &family, const TensorLinks &links, const KeysBySkeleton &index,
                                  bool literal, const Context &context)
{
    const TensorLink &sample = links[family.rows.front().link];
    const std::size_t inputs = family.keys.front().numbers.size() + 1;
    std::size_t patterns = 1;
    for (std::size_t k = 0; k < sample.from.size(); ++k)
        patterns += family.keys[k].numbers.size();
    Rows rows;
    std::unordered_set<std::string_view> own;
    for (const Row &row : family.rows) {
        rows.push_back(&row);
        own.insert(links[row.link].from.front());
    }
    const Columns columns{inputs, patterns,
                          sample.part >= 0 ? static_cast<int>(inputs) - 1 : sample.stackedNumber};
    std::vector<GeneralRule> rules;
    for (const IndexFormula &formula :
         indexFormulasFor(rows, index.otherKeys(family.keys.front().skeleton, own), columns,
                          literal || !family.exact, context)) {
        context.throwIfStopped();
        std::vector<std::size_t> covered;
        for (const Row *row : formula.rows)
            covered.push_back(row->link);
        const TensorLink &link = links[covered.front()];
        Rule &rule = rules.emplace_back(ruleFor(links, covered)).rule;
        rule.when = formula.when;
        auto cell = formula.cells.begin();
        for (std::size_t k = 0; k < family.keys.size(); ++k) {
            const bool isSource = k < link.from.size();
            const std::string &skeleton = family.keys[k].skeleton;
            const auto firstCell = cell;
            std::string text;
            std::size_t start = 0;
            for (std::size_t at = 0; (at = skeleton.find(NumberedKey::mark, start)) != skeleton.npos;
                 start = at + 1) {
                text += escapePlaceholders(skeleton.substr(start, at - start)) + *cell++;
                if (isSource && text.ends_with('>') && index.needsDigits(skeleton, at))
                    text.insert(text.size() - 1, ":int");
            }
            text += escapePlaceholders(skeleton.substr(start));
            // As it is written, with any leading zeros.
            if (std::none_of(firstCell, cell,
                             [](const std::string &spelled) { return spelled.starts_with('<'); }))
                text = escapePlaceholders(isSource ? link.from[k] : link.to[k - link.from.size()]);
            (isSource ? rule.from : rule.to).push_back(text);
            cell += k == 0 ? 1 : 0;
        }
    }
    return rules;
}

std::vector<Family> familiesOf(const TensorLinks &links, const std::vector<bool> &skipped,
                               const Context &context)
{
    std::vector<Family> families;
    std::unordered_map<std::string, std::size_t> positions;
    std::unordered_map<const LinkMethod *, std::string> signatures;
    for (std::size_t index = 0; index < links.size(); ++index) {
        context.throwIfStopped();
        if (skipped[index])
            continue;
        const TensorLink &link = links[index];
        const auto [signature, isNewMethod] = signatures.try_emplace(link.method.get());
        if (isNewMethod)
            signature->second = signatureOf(*link.method);
        std::string name = signature->second + std::to_string(link.from.size());
        Family one{.rows = {{.link = index}}};
        Numbers &numbers = one.rows.front().numbers;
        for (const Keys *keys : {&link.from, &link.to}) {
            for (const std::string_view key : *keys) {
                const NumberedKey &numbered = one.keys.emplace_back(key);
                numbers.insert(numbers.end(), numbered.numbers.begin(), numbered.numbers.end());
                if (one.keys.size() == 1)
                    numbers.push_back(link.part);
                name += '\n' + numbered.skeleton;
                one.exact = one.exact && numbered.exact;
            }
        }
        const auto [at, isNew] = positions.try_emplace(name + (one.exact ? "" : "\n"), families.size());
        if (isNew)
            families.push_back(std::move(one));
        else
            families[at->second].rows.push_back(std::move(one.rows.front()));
    }
    return families;
}

/// Joins the rules for `x.weight` and `x.bias` that do the same.
std::vector<GeneralRule> withLeavesJoined(std::vector<GeneralRule> rules, const TensorLinks &links,
                                          const KeysBySkeleton &index, const Context &context)
{
    std::vector<GeneralRule> joined;
    std::vector<Words> leaves;
    std::unordered_map<std::string, std::size_t> positions;
    for (GeneralRule &general : rules) {
        context.throwIfStopped();
        const Rule &rule = general.rule;
        const std::string leaf(lastSegment(rule.from.front()));
        bool joinable = vocabulary().leaves.contains(leaf);
        std::string name = signatureOf(*links[general.links.front()].method) + rule.when;
        for (const Words *keys : {&rule.from, &rule.to}) {
            name += '\n';
            for (const std::string &key : *keys) {
                joinable = joinable && lastSegment(key) == leaf;
                name += '\n' + key.substr(0, key.size() - lastSegment(key).size());
            }
        }
        const std::size_t position =
            joinable ? positions.try_emplace(name, joined.size()).first->second : joined.size();
        if (position == joined.size()) {
            joined.push_back(std::move(general));
            leaves.emplace_back();
        } else {
            std::ranges::copy(general.links, std::back_inserter(joined[position].links));
        }
        leaves[position].push_back(leaf);
    }
    for (std::size_t i = 0; i < joined.size(); ++i) {
        context.throwIfStopped();
        if (leaves[i].size() < 2)
            continue;
        const std::string key = NumberedKey(links[joined[i].links.front()].from.front()).skeleton;
        const bool all =
            index.leavesAfter(key.substr(0, key.size() - leaves[i].front().size())) == leaves[i].size();
        const auto replace = [&](Words &keys, const std::string &capture) {
            for (std::string &text : keys)
                text.replace(text.size() - leaves[i].front().size(), text.npos, capture);
        };
        replace(joined[i].rule.from, all ? "<p>" : "<p:" + joinText(leaves[i], "|") + ">");
        replace(joined[i].rule.to, "<p>");
    }
    return joined;
}

/// Rules that swap one prefix for another, where that saves several. The longer prefixes come first.
std::vector<GeneralRule> restRules(const TensorLinks &links, const Context &context)
{
    using Prefixes = std::pair<std::string_view, std::string_view>;
    std::map<Prefixes, std::vector<std::size_t>> groups;
    for (std::size_t i = 0; i < links.size(); ++i) {
        context.throwIfStopped();
        const TensorLink &link = links[i];
        if (link.from.size() != 1 || link.to.size() != 1 || !link.method->ops.empty() ||
            !link.method->isSure() || link.method->also)
            continue;
        std::string_view from = link.from.front();
        std::string_view to = link.to.front();
        const auto common =
            std::mismatch(from.rbegin(), from.rend(), to.rbegin(), to.rend()).first - from.rbegin();
        auto length = static_cast<std::size_t>(common);
        const auto startsSegment = [&](std::string_view key) {
            return length == key.size() || isSeparator(key[key.size() - length - 1]);
        };
        while (length > 0 && !(startsSegment(from) && startsSegment(to)))
            --length;
        from.remove_suffix(length);
        to.remove_suffix(length);
        if (length > 0 && NumberedKey(from).numbers.empty())
            groups[{from, to}].push_back(i);
    }
    const auto isWorthIt = [&](const std::vector<std::size_t> &group) {
        std::set<std::string> layers;
        for (std::size_t i = 0; i < group.size() && layers.size() < 3; ++i)
            layers.insert(NumberedKey(parentOf(links[group[i]].from.front())).skeleton);
        return layers.size() == 3;
    };
    std::map<std::string_view, const decltype(groups)::value_type *, std::greater<>> best;
    for (const auto &group : groups) {
        context.throwIfStopped();
        const auto known = best.find(group.first.first);
        if (isWorthIt(group.second) &&
            (known == best.end() || known->second->second.size() < group.second.size()))
            best[group.first.first] = &group;
    }
    std::vector<GeneralRule> rules;
    std::vector<std::string_view> earlier;
    for (const auto &[prefix, group] : best) {
        context.throwIfStopped();
        std::vector<std::size_t> own = group->second;
        std::erase_if(own, [&](std::size_t i) {
            return std::ranges::any_of(
                earlier, [&](std::string_view other) { return links[i].from.front().starts_with(other); });
        });
        if (own.empty())
            continue;
        Rule &rule = rules.emplace_back(ruleFor(links, own)).rule;
        rule.from = {escapePlaceholders(prefix) + "<rest...>"};
        if (prefix != group->first.second)
            rule.to = {escapePlaceholders(group->first.second) + "<rest>"};
        earlier.push_back(prefix);
    }
    return rules;
}

} // namespace

Keys keysOf(const Rooted &rooted)
{
    Keys keys;
    for (const Item *item : rooted.items())
        keys.push_back(rooted.keyOf(*item));
    return keys;
}

std::vector<GeneralRule> generalise(const TensorLinks &links, const Keys &keys, Generality generality,
                                    const Context &context)
{
    std::vector<GeneralRule> last;
    if (generality == Generality::WithRest)
        last = restRules(links, context);
    std::vector<bool> skipped(links.size());
    for (const GeneralRule &rule : last) {
        for (const std::size_t link : rule.links)
            skipped[link] = true;
    }
    const std::vector<Family> families = familiesOf(links, skipped, context);
    std::vector<GeneralRule> rules;
    if (!families.empty()) {
        const KeysBySkeleton index(keys, context);
        for (const Family &family : families)
            std::ranges::move(rulesFor(family, links, index, generality == Generality::None, context),
                              std::back_inserter(rules));
        if (generality != Generality::None)
            rules = withLeavesJoined(std::move(rules), links, index, context);
    }
    // A rule that leaves its source for another must come before it.
    std::ranges::stable_partition(rules, [](const GeneralRule &general) { return general.rule.also; });
    std::ranges::move(last, std::back_inserter(rules));
    for (GeneralRule &general : rules) {
        if (general.rule.from == general.rule.to &&
            std::ranges::count(general.rule.ops, "split", &OpStep::name) == 0)
            general.rule.to.clear();
    }
    return rules;
}

} // namespace tensorgraft::matching
