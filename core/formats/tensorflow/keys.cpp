// TensorFlow 2 saves a variable as PATH/.ATTRIBUTES/VARIABLE_VALUE, where PATH is of Python's attributes, and
// an optimizer's slot for it as PATH/.OPTIMIZER_SLOT/OPTIMIZER/SLOT/.ATTRIBUTES/VARIABLE_VALUE. TensorFlow 1
// saves them as NAME and NAME/SLOT.

#include "core/formats/tensorflow/keys.h"

#include "core/base/text.h"
#include "core/formats/tensorflow/object_graph.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

namespace tensorgraft::tensorflow {
namespace {

constexpr std::string_view attributeMark = "/.ATTRIBUTES/";
constexpr std::string_view slotMark = "/.OPTIMIZER_SLOT/";

/// Other variables below a variable, such as a spectral norm's `u`, belong to the model.
constexpr auto slotNames =
    std::to_array<std::string_view>({"Adam", "adam_m", "adam_v", "AdamW", "AdamWeightDecayOptimizer",
                                     "Adadelta", "Adafactor", "Adagrad", "Ftrl", "Momentum", "RMSProp"});

/// Cuts `text` before the last `mark`, and returns what came after it.
std::optional<std::string> cutAt(std::string &text, std::string_view mark)
{
    const std::size_t at = text.rfind(mark);
    if (at == std::string::npos)
        return std::nullopt;
    std::string rest = text.substr(at + mark.size());
    text.resize(at);
    return rest;
}

/// A dot in an attribute's name is doubled, and a slash is `.S`.
std::string unescaped(std::string_view path)
{
    std::string plain;
    for (std::size_t i = 0; i < path.size(); ++i) {
        const bool isEscape = path.substr(i, 2) == ".." || path.substr(i, 2) == ".S";
        i += isEscape ? 1 : 0;
        plain += isEscape && path[i] == 'S' ? '/' : path[i];
    }
    return plain;
}

/// An exported Keras model has only `variables/0` and so on, which says less than a variable's name.
bool isNumbered(std::string path)
{
    const std::optional<std::string> number = cutAt(path, "/");
    return number && parseInteger(*number) && path.find('/') == std::string::npos &&
           (path == "variables" || path.ends_with("_variables"));
}

class KeyMaker {
public:
    explicit KeyMaker(const Bundle &bundle)
        : m_bundle(bundle),
          m_variables(bundle.objectGraph ? variablesIn(bundle.objectGraph) : SavedVariables())
    {
    }

    /// Nothing for what is only bookkeeping.
    std::optional<std::string> keyFor(const std::string &stored)
    {
        std::string path = stored;
        const std::optional<std::string> attribute = cutAt(path, attributeMark);
        if (!attribute)
            return namedKey(stored);
        if (*attribute == "OBJECT_CONFIG_JSON")
            return std::nullopt;
        if (*attribute != "VARIABLE_VALUE")
            return unescaped(path + '/' + *attribute);
        if (std::optional<std::string> optimizer = cutAt(path, slotMark)) {
            const std::string slot = cutAt(*optimizer, "/").value_or("");
            return unescaped(fmt::format("{}/slots/{}/{}", *optimizer, slot, path));
        }
        const SavedVariable &variable = m_variables[stored];
        path = variable.ownPath.empty() ? unescaped(path) : variable.ownPath;
        return isNumbered(path) && !variable.name.empty() && variable.name != "Variable" ? variable.name
                                                                                         : path;
    }

private:
    std::string namedKey(const std::string &stored) const
    {
        std::string variable = stored;
        const std::optional<std::string> slot = cutAt(variable, "/");
        if (!slot || !m_bundle.leaves.contains(variable))
            return stored;
        const bool isCounted = slot->size() > 2 && isDigit(slot->back()) && (*slot)[slot->size() - 2] == '_';
        const bool isSlot =
            std::ranges::count(slotNames, slot->substr(0, slot->size() - (isCounted ? 2 : 0))) > 0;
        if (*slot == "ExponentialMovingAverage")
            return "ema/" + variable;
        return isSlot ? fmt::format("optimizer/slots/{}/{}", *slot, variable) : stored;
    }

    const Bundle &m_bundle;
    SavedVariables m_variables;
};

} // namespace

NodePtr withPlainKeys(const Bundle &bundle)
{
    KeyMaker maker(bundle);
    std::vector<Child> children;
    std::vector<const std::string *> storedKeys;
    std::unordered_map<std::string, int> uses;
    for (const auto &[stored, leaf] : bundle.leaves) {
        if (std::optional<std::string> key = maker.keyFor(stored)) {
            ++uses[*key];
            children.push_back({{std::move(*key)}, leaf});
            storedKeys.push_back(&stored);
        }
    }
    for (std::size_t i = 0; i < children.size(); ++i) {
        if (uses[children[i].name.text] > 1)
            children[i].name.text = *storedKeys[i];
    }
    std::ranges::sort(children,
                      [](const Child &a, const Child &b) { return naturalLess(a.name.text, b.name.text); });
    return mapNode(std::move(children));
}

} // namespace tensorgraft::tensorflow
