#include "core/model/config/known.h"
#include "core/model/config/mending.h"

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

} // namespace tensorgraft::config
