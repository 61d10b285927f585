#include "core/match/outline.h"

#include "core/base/text.h"

#include <set>
#include <unordered_set>

namespace tensorgraft::matching {
namespace {

/// A number above this counts layers, whatever it is a number of.
constexpr std::int64_t largestLocalNumber = 8;

std::string_view withoutWrapping(std::string_view name)
{
    for (const std::string &collection : vocabulary().collections) {
        if (name.starts_with(collection) && name.size() > collection.size() && name[collection.size()] == '/')
            name.remove_prefix(collection.size() + 1);
    }
    for (const std::string &ending : vocabulary().endings) {
        const std::string_view rest = name.substr(0, name.size() - std::min(name.size(), ending.size()));
        if (name.ends_with(ending) &&
            (!isSeparator(ending.front()) || vocabulary().leaves.contains(lastSegment(rest))))
            name = rest;
    }
    return name;
}

/// Gives `vars/0` and `vars/1` the names that they stand for.
void nameNumberedVariables(Words &names, const std::vector<Entry> &entries)
{
    std::map<std::string, std::map<std::int64_t, std::size_t>> groups;
    for (std::size_t i = 0; i < names.size(); ++i) {
        const std::string_view parent = parentOf(names[i]);
        if (lastSegment(parent) != vocabulary().numberedGroup)
            continue;
        if (const auto number = parseInteger(lastSegment(names[i])))
            groups[std::string(parentOf(parent))][*number] = i;
    }
    for (const auto &[module, variables] : groups) {
        const auto isMatrix = [&](const auto &variable) {
            return entries[variable.second].tensor->rank() >= 2;
        };
        const auto &lists =
            isMatrix(*variables.begin()) ? vocabulary().numberedMatrix : vocabulary().numberedVector;
        const auto leaves = std::ranges::find(lists, variables.size(), &Words::size);
        if (leaves == lists.end())
            continue;
        auto leaf = leaves->begin();
        for (const auto &[number, index] : variables)
            names[index] = module + "/" + *leaf++;
    }
}

/// Keras counts `dense`, `dense_1`, `dense_2`: spells out the first one's zero.
void numberFirstSiblings(Words &names)
{
    std::set<std::string, std::less<>> stems;
    for (const std::string &name : names) {
        for (std::size_t at = name.find("_1/"); at != name.npos; at = name.find("_1/", at + 1))
            stems.insert(name.substr(0, at));
    }
    if (stems.empty())
        return;
    for (std::string &name : names) {
        for (std::size_t at = name.rfind('/'); at != name.npos && at > 0; at = name.rfind('/', at - 1)) {
            if (stems.contains(std::string_view(name).substr(0, at)))
                name.insert(at, "_0");
        }
    }
}

/// The name of the module that holds a tensor; sets the member's role and leaf.
std::string moduleName(std::string_view name, Member &member)
{
    const auto &leaves = vocabulary().leaves;
    const std::string_view last = lastSegment(name);
    const auto take = [&](std::string_view word, bool whole) {
        const auto found = leaves.find(word);
        if (found == leaves.end() || (!whole && !found->second.affix))
            return false;
        member.role = found->second.role;
        member.leaf = found->first;
        return true;
    };
    if (take(last, true))
        return std::string(parentOf(name));
    const std::size_t start = name.size() - last.size();
    if (const std::size_t cut = last.rfind('_'); cut != last.npos) {
        if (take(last.substr(cut + 1), false))
            return std::string(name.substr(0, start + cut));
        if (const std::size_t first = last.find('_'); take(last.substr(0, first), false))
            return std::string(name.substr(0, start)).append(last.substr(first + 1));
    }
    return std::string(name);
}

const Vocabulary::Leaf *leafOf(const Member &member)
{
    return member.leaf.empty() ? nullptr : &vocabulary().leaves.find(member.leaf)->second;
}

std::string withLeaf(const std::string &name, const Member &member)
{
    return name + (name.empty() ? "" : ".") + std::string(member.leaf);
}

Layout layoutShownByBias(const Module &module)
{
    const Member *bias = module.member(Role::Bias);
    const Shape &shape = module.shape();
    if (!bias || shape.size() != 2 || shape[0] == shape[1])
        return Layout::Unknown;
    if (bias->tensor->count() == shape[0])
        return Layout::OutputsFirst;
    return bias->tensor->count() == shape[1] ? Layout::OutputsLast : Layout::Unknown;
}

} // namespace

Shape squeezed(const Shape &shape)
{
    Shape result = shape;
    std::erase(result, 1);
    return result;
}

std::vector<Entry> entriesOf(const Rooted &rooted)
{
    std::vector<Entry> entries;
    for (const Item *item : rooted.items()) {
        if (item->isTensor())
            entries.push_back({rooted.keyOf(*item), item->tensor()});
    }
    return entries;
}

const Member *Module::member(Role role) const
{
    const auto found = std::ranges::find(members, role, &Member::role);
    return found == members.end() ? nullptr : &*found;
}

std::size_t Module::blanksAt(std::size_t depth) const
{
    std::size_t blanks = 0;
    for (std::size_t levels = 0; depth > 0 && blanks < repeats; ++blanks) {
        if ((blanks >= 64 || (redundant >> blanks & 1U) == 0) && levels++ == depth)
            break;
    }
    return blanks;
}

std::int64_t Module::outputs() const
{
    if (shape().empty())
        return 1;
    return layout == Layout::OutputsLast ? shape().back() : shape().front();
}

Outline::Outline(const std::vector<Entry> &entries, bool orderHasMeaning) : m_orderHasMeaning(orderHasMeaning)
{
    // Whatever the format, keys that are in sorted order may have been sorted.
    if (entries.size() > 2 && std::ranges::is_sorted(entries, {}, &Entry::key))
        m_orderHasMeaning = false;
    gather(entries);
    findRepeats();
    findRedundantNumbers();
    findGates();
    findLayouts();
    findFeeders();
}

void Outline::gather(const std::vector<Entry> &entries)
{
    Words names;
    for (const Entry &entry : entries)
        names.emplace_back(withoutWrapping(entry.alias.empty() ? entry.key : entry.alias));
    nameNumberedVariables(names, entries);
    numberFirstSiblings(names);

    std::unordered_map<std::string, Module *> byName(entries.size());
    m_byKey.reserve(entries.size());
    for (std::size_t i = 0; i < entries.size(); ++i) {
        Member member{.key = entries[i].key, .tensor = entries[i].tensor};
        std::string name = moduleName(names[i], member);
        Module *&known = byName[name];
        Module *module = known;
        if (module && module->member(member.role)) {
            module = nullptr;
            name = names[i];
            member = {.key = member.key, .tensor = member.tensor};
        }
        if (!module)
            module = &m_storage.emplace_back(Module{.name = std::move(name), .position = i});
        if (!known)
            known = module;
        module->members.push_back(member);
        m_byKey[member.key] = module;
    }
    for (Module &module : m_storage) {
        std::ranges::sort(module.members, {}, &Member::role);
        const Vocabulary::Leaf *leaf = leafOf(module.main());
        if (leaf && !leaf->plain && module.members.size() == 1)
            module.name = withLeaf(module.name, module.main());
        module.numbered = NumberedKey(module.name);
        module.meaning = meaningOf(module);
        m_modules.push_back(&module);
    }
}

const Meaning *Outline::meaningOf(const Module &module, const std::string &implied)
{
    // The last segment keeps its digits, which may be part of a phrase.
    const std::string_view last = lastSegment(module.name);
    const bool isIndex = !module.numbered.numbers.empty() && module.numbered.numbers.back() > 99;
    std::string text = module.numbered.skeleton;
    if (!isIndex)
        text.replace(text.size() - lastSegment(text).size(), text.npos, last);
    const auto [at, isNew] = m_meanings.try_emplace(text + '\n' + implied);
    Meaning &meaning = at->second;
    if (!isNew)
        return &meaning;
    for (const std::string_view segment : segmentsOf(text)) {
        meaning.segments.emplace_back(segment);
        meaning.bySegment.push_back(vocabulary().wordsOfSegment(segment));
    }
    if (const auto whole = vocabulary().alone.find(text); whole != vocabulary().alone.end())
        meaning.bySegment = {{whole->second}};
    if (!implied.empty())
        meaning.bySegment.back() = {implied};
    for (const Words &words : meaning.bySegment) {
        Words telling;
        for (const std::string &word : words) {
            if (!hasWord(meaning.words, word))
                meaning.words.push_back(word);
            if (!hasWord(vocabulary().generic, word))
                telling.push_back(word);
        }
        if (!telling.empty())
            meaning.own = telling;
    }
    return &meaning;
}

/// A number counts blocks when it holds several modules, or runs 0, 1, … over like ones, or is large.
void Outline::findRepeats()
{
    std::unordered_set<std::string_view> repeated;
    std::unordered_map<std::string, const Module *> firstUnder;
    for (const Module &module : m_storage) {
        const NumberedKey &key = module.numbered;
        std::string numbers;
        for (std::size_t n = 0; n < key.numbers.size(); ++n) {
            const std::string_view prefix = key.through(n);
            numbers += ',' + std::to_string(key.numbers[n]);
            if (repeated.contains(prefix))
                continue;
            if (key.numbers[n] > largestLocalNumber ||
                !firstUnder.try_emplace(std::string(prefix) + numbers, &module).second)
                repeated.insert(prefix);
        }
    }
    for (const Module &module : m_storage) {
        const NumberedKey &key = module.numbered;
        if (lastSegment(key.skeleton) != std::string(1, NumberedKey::mark) || key.numbers.back() != 1)
            continue;
        std::string first = key.skeleton;
        for (std::size_t n = 0; n + 1 < key.numbers.size(); ++n)
            first += ',' + std::to_string(key.numbers[n]);
        const auto sibling = firstUnder.find(first + ",0");
        if (sibling != firstUnder.end() && sibling->second->shape() == module.shape())
            repeated.insert(key.skeleton);
    }
    for (Module &module : m_storage) {
        for (std::size_t n = 0; n < module.numbered.numbers.size(); ++n) {
            if (repeated.contains(module.numbered.through(n)))
                module.repeats = n + 1;
        }
    }
}

/// A number is redundant when the numbers before it settle it.
void Outline::findRedundantNumbers()
{
    struct Level {
        std::map<Numbers, std::int64_t> firstValues;
        bool branches = false;
    };
    std::unordered_map<std::string_view, Level> levels;
    for (const Module &module : m_storage) {
        const Numbers &numbers = module.numbered.numbers;
        for (std::size_t n = 0; n < std::min<std::size_t>(module.repeats, 64); ++n) {
            Level &level = levels[module.numbered.through(n)];
            const auto own = numbers.begin() + static_cast<std::ptrdiff_t>(n);
            level.branches =
                level.branches ||
                level.firstValues.try_emplace({numbers.begin(), own}, *own).first->second != *own;
        }
    }
    for (Module &module : m_storage) {
        for (std::size_t n = 0; n < std::min<std::size_t>(module.repeats, 64); ++n)
            module.redundant |= levels[module.numbered.through(n)].branches ? 0 : std::uint64_t{1} << n;
    }
}

void Outline::findGates()
{
    for (const Words &pair : vocabulary().gated) {
        std::unordered_map<std::string_view, Module *> gates;
        for (Module &module : m_storage) {
            if (lastSegment(module.name) == pair.front())
                gates[parentOf(module.name)] = &module;
        }
        for (Module &up : m_storage) {
            const auto gate =
                lastSegment(up.name) == pair.back() ? gates.find(parentOf(up.name)) : gates.end();
            if (gate != gates.end() && gate->second->shape() == up.shape()) {
                gate->second->meaning = meaningOf(*gate->second, "gate");
                up.meaning = meaningOf(up, "up");
            }
        }
    }
}

/// By the leaf's convention, unless the biases in the same block show otherwise.
void Outline::findLayouts()
{
    std::map<std::pair<std::string_view, std::string_view>, std::set<Layout>> shown;
    for (Module &module : m_storage) {
        const Vocabulary::Leaf *leaf = leafOf(module.main());
        const Words &last = module.meaning->bySegment.back();
        module.isTable =
            squeezed(module.shape()).size() == 2 && module.shape().size() <= 3 &&
            module.members.size() == 1 &&
            (hasWord(last, "embedding") || hasWord(last, "position") || hasWord(last, "relative"));
        module.layout = leaf && !module.isTable ? leaf->layout : Layout::Unknown;
        if (const Layout layout = layoutShownByBias(module); layout != Layout::Unknown) {
            module.layout = layout;
            module.layoutShown = true;
            shown[{module.block(), module.main().leaf}].insert(layout);
        }
    }
    for (Module &module : m_storage) {
        if (module.layoutShown || module.isTable || module.shape().size() != 2 || module.main().leaf.empty())
            continue;
        if (const auto found = shown.find({module.block(), module.main().leaf}); found != shown.end()) {
            module.layoutShown = found->second.size() == 1;
            module.layout = module.layoutShown ? *found->second.begin() : Layout::Unknown;
        }
    }
}

void Outline::findFeeders()
{
    std::unordered_map<std::string_view, Modules> children;
    if (std::ranges::any_of(m_storage, [](const Module &module) { return module.member(Role::Mean); })) {
        for (const Module &module : m_storage)
            children[parentOf(module.name)].push_back(&module);
    }
    const Module *previous = nullptr;
    std::size_t next = 0;
    for (Module &module : m_storage) {
        ++next;
        // Norms that are declared together say nothing by their place.
        const bool inRow = next < m_storage.size() && m_storage[next].member(Role::Mean);
        const Module *feeder = m_orderHasMeaning && !inRow ? previous : nullptr;
        previous = &module;
        if (!module.member(Role::Mean))
            continue;
        const Modules &siblings = children[parentOf(module.name)];
        if (!feeder && siblings.size() == 2)
            feeder = siblings[siblings.front() == &module ? 1 : 0];
        if (feeder && feeder->shape().size() >= 2 &&
            std::ranges::count(feeder->shape(), module.main().tensor->count()) > 0)
            module.feeder = feeder;
    }
}

const Module *Outline::moduleOf(std::string_view key) const
{
    const auto found = m_byKey.find(key);
    return found == m_byKey.end() ? nullptr : found->second;
}

bool Outline::says(std::string_view word) const
{
    return std::ranges::any_of(m_meanings,
                               [&](const auto &entry) { return hasWord(entry.second.words, word); });
}

bool Outline::hasKeyWith(std::string_view text) const
{
    return std::ranges::any_of(
        m_modules, [&](const Module *module) { return module->members.back().key.find(text) != text.npos; });
}

const Module *Outline::alone(const Module &module, const Member &member)
{
    Module &single = m_storage.emplace_back(module);
    single.members = {member};
    if (member.key != module.main().key) {
        single.name = withLeaf(module.name, member);
        single.numbered = NumberedKey(single.name);
        single.meaning = meaningOf(single);
    }
    return &single;
}

Modules Outline::remainder(const std::function<bool(std::string_view)> &isTaken)
{
    Modules left;
    for (const Module *module : m_modules) {
        const auto taken = [&](const Member &member) { return isTaken(member.key); };
        if (std::ranges::none_of(module->members, taken)) {
            left.push_back(module);
        } else if (!taken(module->main())) {
            Module &rest = m_storage.emplace_back(*module);
            std::erase_if(rest.members, taken);
            left.push_back(&rest);
        } else {
            for (const Member &member : module->members) {
                if (!taken(member))
                    left.push_back(alone(*module, member));
            }
        }
    }
    return left;
}

} // namespace tensorgraft::matching
