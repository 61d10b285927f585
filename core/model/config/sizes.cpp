#include "core/base/text.h"
#include "core/model/config/axis_meanings.h"
#include "core/model/config/known.h"
#include "core/model/config/size_followers.h"

#include <fmt/core.h>

#include <numeric>

namespace tensorgraft::config {
namespace {

/// A size that the config describes, and what became of it.
struct Size {
    std::string name;
    std::int64_t former = 0;
    std::int64_t present = 0;
    std::string witness;
    /// An axis that had it, and that nothing else accounts for, must change with it.
    bool isBinding = false;

    /// As a fused projection has it.
    bool divides(std::int64_t axis) const { return axis > 0 && axis % former == 0 && axis / former <= 12; }
};

std::vector<std::size_t> axesToTry(const Meaning &meaning, std::size_t rank)
{
    if (rank > 3)
        return meaning.entry->find("fills_the_rest") ? std::vector<std::size_t>{0}
                                                     : std::vector<std::size_t>{meaning.isRows ? 0U : 1U};
    std::vector<std::size_t> axes(rank);
    std::iota(axes.begin(), axes.end(), 0);
    // Some layers store their matrix transposed.
    if (!meaning.isRows)
        std::ranges::reverse(axes);
    return axes;
}

std::vector<std::int64_t> integersIn(const Value &entry, const char *name, std::int64_t otherwise)
{
    return entry.find(name) ? entry.at(name).asIntegers() : std::vector{otherwise};
}

class Sizes {
public:
    explicit Sizes(Mending &mending)
        : m_mending(mending), m_config(mending.config), m_meanings(mending.config)
    {
    }

    void follow()
    {
        for (Counterparts &pair : m_mending.pairs) {
            if (pair.was->tensor->rank() == pair.is->tensor->rank())
                readAxes(pair);
        }
        for (const auto &[path, claim] : m_implied) {
            const Value basis = m_config.after(claim.first->basis);
            m_config.require(path.first, path.second, claim.second,
                             basis.isInteger() ? basis.asInteger() * claim.first->multiple
                                               : claim.first->paths.begin()->first);
        }
        for (const auto &[id, attention] : m_meanings.attentions()) {
            attention.follow(m_config);
            for (const std::string size : {"head", "key", "query"})
                m_sizes[id + ' ' + size] = {size, attention.former(size), attention.present(size),
                                            "the heads", size == "query" && attention.isWidth()};
        }
        // First those that changed, which may tell of fields that have no entry.
        for (const bool isChanged : {true, false}) {
            for (const Counterparts &pair : m_mending.pairs)
                checkOtherAxes(pair, isChanged);
        }
        report();
        for (const auto &[path, size] : m_sizes) {
            if (size.former != size.present && m_config.after(path) == Value(size.present))
                followSize(m_mending, size.name, path, size.former, size.present);
        }
    }

private:
    void readAxes(Counterparts &pair)
    {
        std::set<std::string_view> taken;
        for (const Meaning &meaning : m_meanings.of(*pair.was)) {
            for (const std::size_t axis : axesToTry(meaning, pair.was->tensor->rank())) {
                if (!taken.contains(meaning.size()) && !pair.isExplained(axis) &&
                    readAxis(pair, axis, meaning)) {
                    pair.explain(axis);
                    taken.insert(meaning.size());
                }
            }
        }
    }

    bool readAxis(const Counterparts &pair, std::size_t axis, const Meaning &meaning)
    {
        const std::int64_t was = pair.was->tensor->shape()[axis];
        const std::int64_t is = pair.is->tensor->shape()[axis];
        for (const auto &[former, paths] : meaning.paths) {
            for (const std::int64_t times : integersIn(*meaning.entry, "times", 1)) {
                for (const std::int64_t plus : integersIn(*meaning.entry, "plus", 0)) {
                    if (was == former * times + plus && is > plus && (is - plus) % times == 0) {
                        claim(meaning, paths, former, (is - plus) / times, m_mending.shown(*pair.is));
                        return true;
                    }
                }
            }
        }
        // The tensors were at odds with the config, and are being brought into line.
        return was != is && std::ranges::any_of(meaning.paths, [&](const auto &stated) {
                   return !stated.second.empty() && m_config.after(stated.second[0]) == Value(is);
               });
    }

    void claim(const Meaning &meaning, const std::vector<std::string> &paths, std::int64_t former,
               std::int64_t present, const std::string &witness)
    {
        if (meaning.attention)
            meaning.attention->observe(m_config, meaning.size(), present, witness);
        for (const std::string &path : paths) {
            if (meaning.isImplied)
                m_implied.try_emplace({path, present}, &meaning, witness);
            else
                m_config.require(path, present, witness);
            m_sizes.try_emplace(path, Size{meaning.size(), former, present, witness,
                                           meaning.size() == "hidden" || meaning.size() == "vocabulary"});
        }
    }

    /// The fields that are named like a size, have this one, and are not known to be another.
    std::vector<std::string> otherFieldsWith(std::int64_t size, const Sections &sections) const
    {
        std::vector<std::string> paths;
        for (const std::string &section : sections) {
            for (const Field &field : fieldsIn(m_config, section)) {
                const std::string path = section + field.name;
                if (field.value == Value(size) && !m_sizes.contains(path) && !field.name.ends_with("heads") &&
                    !m_config.isRequired(path) && matchesOneOf(known("size_names").asList(), field.name))
                    paths.push_back(path);
            }
        }
        return paths;
    }

    void checkOtherAxes(const Counterparts &pair, bool isChanged)
    {
        const Shape &was = pair.was->tensor->shape();
        const Shape &is = pair.is->tensor->shape();
        bool isDescribed = was.size() == is.size() || !isChanged;
        for (std::size_t axis = 0; axis < was.size() && was.size() == is.size(); ++axis) {
            if (pair.isExplained(axis) || (was[axis] != is[axis]) != isChanged)
                continue;
            if (isChanged)
                isDescribed &= explainChange(pair, axis);
            else
                checkUnchanged(pair, was[axis]);
        }
        if (!isDescribed)
            m_undescribed.push_back(
                fmt::format("{} ({}, not {})", m_mending.shown(*pair.is), formatShape(is), formatShape(was)));
    }

    bool explainChange(const Counterparts &pair, std::size_t axis)
    {
        const std::int64_t was = pair.was->tensor->shape()[axis];
        const std::int64_t is = pair.is->tensor->shape()[axis];
        // An adapter's config has its rank, and the other sizes are its base model's.
        if (m_mending.component.library == "peft") {
            return std::ranges::none_of(m_meanings.of(*pair.was), [&](const Meaning &meaning) {
                return meaning.size() == "rank" && axis == (meaning.isRows ? 0U : 1U);
            });
        }
        if (std::ranges::any_of(m_sizes, [&](const auto &entry) {
                const Size &size = entry.second;
                return size.divides(was) && is == was / size.former * size.present;
            }))
            return true;
        const std::string witness = m_mending.shown(*pair.is);
        std::vector<std::string> paths = otherFieldsWith(was, sectionsOf(m_config.original(), pair.was->key));
        const auto isPatched = [&](const std::string &path) { return m_config.isPatched(path); };
        if (paths.size() > 1 && std::ranges::any_of(paths, isPatched))
            return true;
        if (paths.size() > 1 && m_doubted.insert(was).second)
            m_config.problem(
                fmt::format("{} has a size of {} in place of {}, which may be that of {}; state it with "
                            "output.config",
                            witness, is, was, joinText(paths, " or of ")));
        if (paths.size() == 1 && is > 0 && was > 1) {
            m_config.require(paths[0], is, witness);
            m_sizes[paths[0]] = {"", was, is, witness, true};
        }
        return !paths.empty() && is > 0 && was > 1;
    }

    void checkUnchanged(const Counterparts &pair, std::int64_t axis)
    {
        for (const auto &[path, size] : m_sizes) {
            if (!size.isBinding || size.former == size.present || !size.divides(axis) ||
                (size.name != "hidden" && size.name != "query" && axis != size.former) ||
                m_contested.contains(path))
                continue;
            const Sections sections = sectionsOf(m_config.original(), pair.was->key);
            const auto accountsForIt = [&](const auto &entry) {
                const Size &other = entry.second;
                return other.former == other.present && other.name != "query" && other.name != "key" &&
                       (other.name == "hidden" ? other.divides(axis) : other.former == axis);
            };
            if (std::ranges::count(sections, sectionOf(path)) == 0 ||
                std::ranges::any_of(m_sizes, accountsForIt) || !otherFieldsWith(axis, sections).empty() ||
                (axis != size.former && isSettled()))
                continue;
            m_contested.insert(path);
            m_config.problem(fmt::format(
                "{} goes from {} to {}, for {}, but {} still has a size of {}; change those alike",
                path.substr(0, path.find(' ')), size.former, size.present, size.witness,
                m_mending.shown(*pair.is), axis));
        }
    }

    /// The patch sets a size that no tensor is known to show, and is taken at its word.
    bool isSettled() const
    {
        return std::ranges::any_of(m_config.patchedPaths(), [&](const std::string &path) {
            const std::string name = path.substr(sectionOf(path).size());
            return !m_config.isRequired(path) && (matchesOneOf(known("size_names").asList(), name) ||
                                                  matchesOneOf(known("deciding_sizes").asList(), name));
        });
    }

    void report()
    {
        if (!m_undescribed.empty() && !isSettled())
            m_config.problem(
                fmt::format("no field is known to describe the new shape of {}: {}; set the fields with "
                            "output.config, or give a --target with the right config",
                            counted(std::ssize(m_undescribed), "tensor"), listSome(m_undescribed)));
    }

    Mending &m_mending;
    ConfigFile &m_config;
    Meanings m_meanings;
    /// By path.
    std::map<std::string, Size> m_sizes;
    /// By path and value, with a witness. They wait for the field that implies them.
    std::map<std::pair<std::string, std::int64_t>, std::pair<const Meaning *, std::string>> m_implied;
    std::vector<std::string> m_undescribed;
    std::set<std::int64_t> m_doubted;
    std::set<std::string> m_contested;
};

} // namespace

void followSizes(Mending &mending)
{
    const auto isReshaped = [](const Counterparts &pair) {
        return pair.was->tensor->shape() != pair.is->tensor->shape();
    };
    // A router must keep up with the number of its experts.
    if (!mending.config.patchedPaths().empty() || std::ranges::any_of(mending.pairs, isReshaped) ||
        mending.before.size() != mending.after.size())
        Sizes(mending).follow();
}

} // namespace tensorgraft::config
