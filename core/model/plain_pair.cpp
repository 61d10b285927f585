#include "core/model/plain_pair.h"

#include "core/model/adapters/adapter_keys.h"
#include "core/tensor/cast.h"

#include <algorithm>

namespace tensorgraft {
namespace {

using Kind = Composite::Kind;

bool hasUpdates(const PlainView &side)
{
    return std::ranges::any_of(side.weights(), [](const PartedWeight &weight) {
        return weight.is(Kind::Update) && weight.isDecodable;
    });
}

bool isDoraAlone(const PartedWeight &weight)
{
    return weight.is(Kind::Update) && weight.composite->encoding == "DoRA";
}

std::vector<double> magnitudesOf(const Composite &dora)
{
    for (const Composite::Part &part : dora.parts) {
        const std::optional<AdapterKey> key = parseAdapterKey(part.key);
        if (key && key->role == "magnitude" && part.tensor->hasData())
            return readDoubles(*part.tensor, 0, part.tensor->count());
    }
    return {};
}

/// The change that DoRA makes depends on the base, so its value leaves out the magnitudes. It stands for the
/// adapter only where those agree; where they do not, comparing the parts shows that.
bool tellsAll(const PartedWeight &weight, const PartedWeight &twin)
{
    if (!isDoraAlone(weight) || !isDoraAlone(twin))
        return !isDoraAlone(weight) && !isDoraAlone(twin);
    return weight.composite->settings.at("magnitudes") == twin.composite->settings.at("magnitudes") &&
           magnitudesOf(*weight.composite) == magnitudesOf(*twin.composite);
}

bool isComparedPlain(const PartedWeight &weight, const PlainView &other)
{
    const PartedWeight *twin = other.index().find(weight.key);
    if (twin && twin->isDecodable && tellsAll(weight, *twin)) {
        // What an outer weight is compared by, its inner ones are.
        const bool outerIsPlain =
            weight.outer && weight.outer->isDecodable && isComparedPlain(*weight.outer, other);
        return weight.is(Kind::Update) == twin->is(Kind::Update) &&
               (outerIsPlain || weight.storedKeys != twin->storedKeys ||
                !areStoredAlike(*weight.composite, *twin->composite));
    }
    const auto isInOther = [&](const std::string &key) { return other.stored().findTensor(key) != nullptr; };
    return !weight.is(Kind::Update) && !std::ranges::all_of(weight.storedKeys, isInOther);
}

} // namespace

PlainPair::PlainPair(const Rooted &from, const Rooted &to, Purpose purpose) : source(from), target(to)
{
    if (purpose == Purpose::Comparing) {
        source.fold([this](const PartedWeight &weight) { return isComparedPlain(weight, target); });
        target.fold([this](const PartedWeight &weight) { return isComparedPlain(weight, source); });
        return;
    }
    const auto encodingsOf = [](const PlainView &side, bool isDecodable) {
        std::unordered_set<std::string_view> encodings;
        for (const PartedWeight &weight : side.weights()) {
            if (weight.isDecodable == isDecodable)
                encodings.insert(weight.composite->encoding);
        }
        return encodings;
    };
    const auto offered = encodingsOf(source, true);
    const auto onlyStoredInSource = encodingsOf(source, false);
    const auto onlyStoredInTarget = encodingsOf(target, false);
    const bool linksUpdates = hasUpdates(source) && hasUpdates(target);
    source.fold([&](const PartedWeight &weight) {
        return weight.is(Kind::Update) ? linksUpdates
                                       : !onlyStoredInTarget.contains(weight.composite->encoding);
    });
    target.fold([&](const PartedWeight &weight) {
        const Composite &composite = *weight.composite;
        if (weight.is(Kind::Update))
            return linksUpdates;
        // Planning then says why a quantised one cannot be made.
        return !onlyStoredInSource.contains(composite.encoding) &&
               (weight.is(Kind::Quantised) || composite.encode || offered.contains(composite.encoding));
    });
}

} // namespace tensorgraft
