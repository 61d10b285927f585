#include "core/model/adapters/adapter_keys.h"

#include "core/base/installation.h"
#include "core/base/json.h"
#include "core/base/text.h"
#include "core/io/file.h"

#include <fmt/core.h>

#include <algorithm>

namespace tensorgraft {
namespace {

using Dialect = AdaptedModule::Dialect;

/// As in `lora_A.default.weight`.
constexpr int mostSegmentsOfPart = 3;
/// As in `modules_to_save.default.out_proj.weight`, and with room for a deeper module.
constexpr int mostTellingSegments = 6;

/// Calls `test` with the position of each of the last segments that follow a dot, until it returns true.
template <typename Test>
bool anyLastSegment(std::string_view key, int most, const Test &test)
{
    for (std::size_t end = key.size(); most > 0 && end > 0; --most) {
        end = key.rfind('.', end - 1);
        if (end == std::string_view::npos)
            return false;
        if (test(end + 1))
            return true;
    }
    return false;
}

const Field *methodStarting(std::string_view segments)
{
    static const Value::Map &methods = adapterData("other_methods").asMap();
    const auto found =
        std::ranges::find_if(methods, [&](const Field &method) { return segments.starts_with(method.name); });
    return found == methods.end() ? nullptr : &*found;
}

/// A `*` in the spelling stands for the adapter's name.
std::optional<AdapterKey> spelt(std::string_view key, std::string_view spelling)
{
    const std::size_t star = spelling.find('*');
    const std::string_view end = spelling.substr(star + 1);
    if (!key.ends_with(end))
        return std::nullopt;
    key.remove_suffix(end.size());
    if (star == std::string_view::npos)
        return AdapterKey{key};
    const std::string_view name = key.substr(key.rfind('.') + 1);
    key.remove_suffix(name.size());
    if (!key.ends_with(spelling.substr(0, star)))
        return std::nullopt;
    return AdapterKey{.path = key.substr(0, key.size() - star), .adapterName = name};
}

} // namespace

const Value &adapterData(std::string_view field)
{
    static const Value all = parseJson(readSmallFile(resourcePath("adapters.json"), 1 << 20));
    return all.at(field);
}

bool isListed(const Value &list, std::string_view name)
{
    return list.isList() && std::ranges::count(list.asList(), Value(name)) > 0;
}

bool endsWithSegments(std::string_view key, std::string_view end)
{
    if (!key.ends_with(end))
        return false;
    key.remove_suffix(end.size());
    return key.empty() || key.ends_with('.') || key.ends_with('/');
}

bool mayBeOfAdapter(std::string_view key)
{
    static const Value::List &telling = adapterData("telling_segments").asList();
    return anyLastSegment(key, mostTellingSegments, [&](std::size_t at) {
        const std::string_view rest = key.substr(at);
        return key.substr(0, at).ends_with("_lora.") || rest.starts_with(baseLayer.substr(1)) ||
               methodStarting(rest) || std::ranges::any_of(telling, [&](const Value &start) {
                   return rest.starts_with(start.asText());
               });
    });
}

std::optional<AdapterKey> parseAdapterKey(std::string_view key)
{
    if (!mayBeOfAdapter(key))
        return std::nullopt;
    for (const Field &dialect : adapterData("spellings").asMap()) {
        for (const Field &role : dialect.value.asMap()) {
            for (const Value &spelling : role.value.asList()) {
                if (std::optional<AdapterKey> found = spelt(key, spelling.asText())) {
                    found->role = role.name;
                    found->dialect = dialect.name == "peft"    ? Dialect::Peft
                                     : dialect.name == "kohya" ? Dialect::Kohya
                                                               : Dialect::Diffusers;
                    return found;
                }
            }
        }
    }
    std::optional<AdapterKey> other;
    anyLastSegment(key, mostSegmentsOfPart, [&](std::size_t at) {
        if (const Field *method = methodStarting(key.substr(at)))
            other = AdapterKey{.path = key.substr(0, at - 1), .method = method->value.asText()};
        return other.has_value();
    });
    return other;
}

ModelName modelNameOf(std::string_view key)
{
    const std::string_view local = key.substr(key.rfind('/') + 1);
    ModelName name{local};
    for (const Field &component : adapterData("components").asMap()) {
        if (local.starts_with(component.name))
            name = {local, component.name, component.value.asText()};
    }
    if (const std::size_t at = local.find(peftPrefix); at != std::string_view::npos)
        name = {local.substr(at + peftPrefix.size()), {}, name.component};
    return name;
}

std::string severalAdapters(const std::vector<std::string> &names)
{
    return fmt::format(
        "there are several adapters ({}), and nothing says which are active; write a `merge_lora` "
        "rule for the one you mean, and `drop` the others",
        listSome(names));
}

Unwrapper::Unwrapper(const std::vector<AdaptedModule> &modules)
{
    for (const AdaptedModule &module : modules)
        m_paths.insert(module.path);
}

std::string Unwrapper::operator()(std::string_view key) const
{
    std::string plain;
    for (std::size_t start = 0, end = 0; start < key.size(); start = end) {
        end = std::min(key.find('.', start + 1), key.size());
        const std::string_view segment = key.substr(start, end - start);
        const bool isAdded = (segment == baseLayer && m_paths.contains(std::string(key.substr(0, start)))) ||
                             segment == ".token_adapter";
        if (!isAdded)
            plain += segment;
    }
    return plain;
}

} // namespace tensorgraft
