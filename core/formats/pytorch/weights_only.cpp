#include "core/formats/pytorch/weights_only.h"

#include "core/formats/containers/pickle/object.h"
#include "core/tensor/dtype.h"

#include <algorithm>
#include <array>

namespace tensorgraft::pytorch {

bool weightsOnlyAllows(std::string_view global)
{
    constexpr std::array<std::string_view, 10> allowed = {"collections.OrderedDict",
                                                          "collections.Counter",
                                                          "_codecs.encode",
                                                          "torch.Size",
                                                          "torch.Tensor",
                                                          "torch.device",
                                                          "torch.nn.parameter.Parameter",
                                                          "torch.serialization._get_layout",
                                                          "torch._tensor._rebuild_from_type_v2",
                                                          "torch.storage.UntypedStorage"};
    if (std::ranges::find(allowed, global) != allowed.end() || global.starts_with("torch._utils._rebuild_"))
        return true;
    if (!global.starts_with("torch.")) {
        return std::ranges::any_of(std::array{"set", "bytearray", "complex"},
                                   [&](const char *builtin) { return pickle::isBuiltin(global, builtin); });
    }
    // The dtypes, quantisation schemes and storage classes.
    const std::string_view name = global.substr(global.find('.') + 1);
    return name.find('.') == std::string_view::npos &&
           (findDType(name) || name.ends_with("Storage") ||
            std::ranges::any_of(std::array{"per_", "qint", "quint", "bits", "int", "uint"},
                                [&](const char *prefix) { return name.starts_with(prefix); }));
}

} // namespace tensorgraft::pytorch
