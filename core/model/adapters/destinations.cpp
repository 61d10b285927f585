#include "core/model/adapters/destinations.h"

#include "core/model/adapters/adapter_keys.h"
#include "core/model/adapters/base_finder.h"
#include "core/model/adapters/loaded_names.h"

#include <algorithm>
#include <set>

namespace tensorgraft {
namespace {

/// For a module whose name in its network is known.
std::string networkOf(const AdaptedModule &module, const std::string &name)
{
    const std::string_view prefix = modelNameOf(module.path).prefix;
    if (!module.component.empty() && module.component != "denoiser")
        return module.component;
    if (prefix.ends_with('.') && adapterData("networks").find(prefix.substr(0, prefix.size() - 1)))
        return std::string(prefix.substr(0, prefix.size() - 1));
    if (prefix == adapterData("networks").at("transformer").at("kohya").asText())
        return "transformer";
    return networkStarting(name);
}

std::vector<Destination> byNames(const AdaptedModule &module)
{
    std::vector<FusedShare> shares = sharesOf(module);
    if (shares.empty() || nameInDiffusers(shares[0].module) == shares[0].module.name ||
        nameInDiffusers(shares[0].module).empty())
        shares = {{module}};
    std::vector<Destination> found;
    for (FusedShare &share : shares) {
        const std::string name = nameInDiffusers(share.module);
        found.push_back(
            {std::move(share), &module, networkOf(module, name), name,
             name.empty() ? "only the base tells where the dots of their names are; give --base" : ""});
    }
    return found;
}

class BaseNamer {
public:
    BaseNamer(const Adapter &adapter, const AdapterBase &base)
        : m_base(base), m_finder(base.weights, "", base.folder, adapter)
    {
        std::map<std::string, std::vector<std::string>> keys;
        for (const auto &weight : base.weights) {
            const std::size_t length = weight.first.rfind('/') + 1;
            keys[weight.first.substr(0, length)].push_back(weight.first.substr(length));
        }
        for (const auto &[prefix, ofNetwork] : keys) {
            const Component *component = base.folder.componentOf(prefix);
            m_namings.try_emplace(prefix, component ? component->config : Value(), ofNetwork);
        }
    }

    std::vector<Destination> of(const AdaptedModule &module) const
    {
        std::vector<FusedShare> shares = m_finder.sharesInBase(module, m_base.weights);
        if (shares.empty())
            shares = {{module}};
        std::vector<Destination> found;
        for (FusedShare &share : shares)
            settle(found.emplace_back(Destination{std::move(share), &module}));
        return found;
    }

private:
    void settle(Destination &destination) const
    {
        const AdaptedModule &module = destination.share.module;
        const std::string key = m_finder.find(module.component, module.name + ".weight");
        if (key.empty()) {
            destination.obstacle = "the base has no weight of that name, or several; use the base that the "
                                   "adapter was trained on";
            return;
        }
        const std::string prefix = key.substr(0, key.rfind('/') + 1);
        const LoadedNames &naming = m_namings.at(prefix);
        const std::string name = naming.of(key.substr(prefix.size()));
        const auto isInFile = [&](const Field &places) {
            return std::ranges::any_of(places.value.asList(), [&](const Value &place) {
                return place.asText().ends_with('.') && key.starts_with(place.asText());
            });
        };
        if (std::ranges::any_of(adapterData("places").asMap(), isInFile))
            destination.obstacle =
                "the base is one file with other names than diffusers'; give its pipeline's folder";
        else if (!naming.isSure(name))
            destination.obstacle =
                "transformers may rename those layers as it loads the base; leave out --base";
        else if (!fits(module, m_base.weights.at(key)))
            destination.obstacle =
                "they do not fit the base's weights; use the base that the adapter was trained on";
        else
            destination.name = ownerOf(name);
        destination.network = prefix.empty() ? networkOf(module, name) : prefix.substr(0, prefix.size() - 1);
    }

    static bool fits(const AdaptedModule &module, const TensorPtr &weight)
    {
        if (!weight || !module.unsupported.empty() || module.method != AdaptedModule::Method::LowRank)
            return true;
        Shape shape = module.down.tensor->shape();
        shape[0] = module.up.tensor->shape()[0];
        return shape == weight->shape() ||
               (shape.size() == 2 && Shape{shape[1], shape[0]} == weight->shape());
    }

    const AdapterBase &m_base;
    BaseFinder m_finder;
    std::map<std::string, LoadedNames> m_namings;
};

} // namespace

std::string networkStarting(const std::string &name)
{
    for (const auto &[network, about] : adapterData("networks").asMap()) {
        const Value *starts = about.find("starts");
        if (starts && std::ranges::any_of(starts->asList(), [&](const Value &start) {
                return name.starts_with(start.asText());
            }))
            return network;
    }
    return {};
}

std::vector<Destination> destinationsOf(const Adapter &adapter, const AdapterBase *base)
{
    const std::unique_ptr<BaseNamer> namer = base ? std::make_unique<BaseNamer>(adapter, *base) : nullptr;
    std::vector<Destination> all;
    for (const AdaptedModule &module : adapter.modules)
        std::ranges::move(namer ? namer->of(module) : byNames(module), std::back_inserter(all));
    // Layers such as `proj_out` are in any denoiser, and belong with the others of their adapter.
    std::map<std::string, std::set<std::string>> networks;
    for (const Destination &one : all) {
        if (!one.network.empty())
            networks[one.module->component].insert(one.network);
    }
    for (Destination &one : all) {
        if (const std::set<std::string> &others = networks[one.module->component];
            one.network.empty() && others.size() == 1)
            one.network = *others.begin();
    }
    return all;
}

} // namespace tensorgraft
