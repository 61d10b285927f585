#include "core/base/text.h"
#include "core/model/config/known.h"
#include "core/model/config/mending.h"

#include <fmt/core.h>

namespace tensorgraft::config {
namespace {

/// Libraries cannot build a model in fewer bits.
bool isLoadDType(DType dtype)
{
    return isFloating(dtype) && bitsOf(dtype) >= 16;
}

struct DTypeShare {
    std::map<DType, double> elements;
    bool isChanged = false;
};

std::map<std::string, DTypeShare> sharesBySection(const Mending &mending)
{
    const bool isNested = allSections(mending.config.original()).size() > 1;
    std::map<std::string, DTypeShare> shares;
    std::unordered_map<std::string, Sections> byForm;
    for (const Weight &weight : mending.after) {
        const DType dtype = weight.tensor->dtype();
        if (weight.isQuantised || !isLoadDType(dtype))
            continue;
        const auto [sections, isNew] = byForm.try_emplace(isNested ? formOf(weight.key) : "");
        if (isNew)
            sections->second = sectionsOf(mending.config.original(), weight.key);
        if (!sections->second.back().empty())
            sections->second.emplace_back();
        const Weight *source = mending.sourceOf(weight);
        for (const std::string &section : sections->second) {
            DTypeShare &share = shares[section];
            share.elements[dtype] += static_cast<double>(weight.tensor->count());
            share.isChanged |= source && (source->isQuantised || source->tensor->dtype() != dtype);
        }
    }
    return shares;
}

/// But for its exceptions and its choice of kernels, the map at `holder` says how the stored codes are read.
void checkCodesStayReadable(Mending &mending, const std::string &holder, const Weight &quantised)
{
    ConfigFile &config = mending.config;
    const auto isFree = [](const std::string &name) {
        const auto holdsIt = [&](const Value &list) {
            return matches(list.asText(), name) || matches(list.asText() + ".*", name);
        };
        return matchesOneOf(known("quantisation_options").asList(), name) ||
               std::ranges::any_of(listIn(known("module_lists"), "quantisation"), holdsIt);
    };
    for (const std::string &path : config.patchedPaths()) {
        const Value *before = config.before(path);
        if (path.starts_with(holder + '.') && !isFree(path.substr(holder.size() + 1)) &&
            config.after(path) != (before ? *before : Value()))
            config.problem(
                fmt::format("output.config changes {}, by which the library reads quantised weights "
                            "such as {}, and those do not follow",
                            path, mending.shown(quantised)));
    }
}

} // namespace

void followDType(Mending &mending, bool isStated)
{
    ConfigFile &config = mending.config;
    for (const auto &[section, share] : sharesBySection(mending)) {
        const DType most =
            std::ranges::max_element(share.elements, {}, &std::pair<const DType, double>::second)->first;
        for (const Value &name : known("dtype_fields").asList()) {
            const std::string path = section + name.asText();
            const Value stated = config.after(path);
            const std::optional<DType> dtype = stated.isText() ? findDType(stated.asText()) : std::nullopt;
            // A patch may choose among the dtypes of a mixed model.
            const bool isWrong = config.isPatched(path)
                                     ? dtype && !share.elements.contains(*dtype)
                                     : dtype && dtype != most && (share.isChanged || isStated);
            if (isWrong)
                config.require(path, dtypeName(most), "most of the weights");
        }
    }
}

void followQuantisation(Mending &mending)
{
    ConfigFile &config = mending.config;
    std::vector<std::string> paths;
    for (const std::string &section : allSections(config.original())) {
        for (const Value &name : known("quantisation_fields").asList()) {
            if (const Value *value = config.before(section + name.asText()); value && value->isMap())
                paths.push_back(section + name.asText());
        }
    }
    const auto quantised = std::ranges::find_if(mending.after, &Weight::isQuantised);
    if (quantised == mending.after.end()) {
        if (std::ranges::none_of(mending.before, &Weight::isQuantised))
            return;
        for (const std::string &path : paths) {
            if (!config.after(path).isNull() && config.isPatched(path))
                config.problem(
                    fmt::format("output.config keeps {}, but no weight is quantised any more", path));
            config.follow(path, {});
        }
        return;
    }

    for (const std::string &path : paths)
        checkCodesStayReadable(mending, path, *quantised);
    std::vector<std::string> decoded;
    for (const Weight &weight : mending.after) {
        if (const Weight *source = mending.sourceOf(weight);
            source && source->isQuantised && !weight.isQuantised)
            decoded.push_back(mending.shown(weight));
    }
    const auto isPatched = [&](const std::string &path) { return config.isPatched(path); };
    const auto isRemoved = [&](const std::string &path) { return config.after(path).isNull(); };
    if (paths.empty())
        return;
    if (std::ranges::all_of(paths, isRemoved)) {
        config.problem(
            fmt::format("output.config removes {}, but {} is still quantised; decode it with --dtype",
                        paths.back(), mending.shown(*quantised)));
    } else if (!decoded.empty() && std::ranges::none_of(paths, isPatched)) {
        config.problem(fmt::format(
            "{} says that {} still quantised, as {} is: {}; decode all with --dtype, or list those among its "
            "exceptions with output.config",
            paths.back(),
            counted(std::ssize(decoded), "decoded weight") + (decoded.size() == 1 ? " is" : " are"),
            mending.shown(*quantised), listSome(decoded)));
    }
}

} // namespace tensorgraft::config
