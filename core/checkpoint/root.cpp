#include "core/checkpoint/root.h"

#include "core/base/text.h"
#include "core/checkpoint/buffers.h"
#include "core/checkpoint/joined_components.h"
#include "core/checkpoint/training_state.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>
#include <unordered_set>

namespace tensorgraft {
namespace {

using Names = std::initializer_list<std::string_view>;

/// Best first. These name a whole model's state, whatever lies beside them.
const Names stateDictNames = {"state_dict", "model_state_dict", "model_weights"};
/// These may just as well name one part of a model.
const Names wrapperNames = {"model",       "module",      "params", "net",       "network",
                            "weights",     "model_state", "blobs",  "target",    "state",
                            "train_state", "default",     "items",  "optimizer", "opt"};
/// Kept narrow, since a model may have a `time_step_embedding` or a `metric_head`.
const Names trainingWords = {"optim", "opt_state",    "scheduler", "grad_scaler", "loss_scale",
                             "rng",   "random_state", "best_",     "accum_"};
const Names trainingNames = {
    "args",         "cfg",       "config",      "meta",      "metadata",         "amp",
    "opt",          "state",     "chrono",      "iter",      "iteration",        "step",
    "global_step",  "epoch",     "loss",        "criterion", "metrics",          "history",
    "scaler",       "callbacks", "loops",       "hparams",   "hyper_parameters", "extra_state",
    "param_states", "lr",        "save_counter"};

bool isOneOf(std::string_view name, Names names)
{
    return std::ranges::find(names, name) != names.end();
}

bool isAverageOrWrapper(const std::string &name)
{
    return isOneOf(name, stateDictNames) || name == "model" || name == "module" || namesAverage(name);
}

/// Only a hint for choosing the root. What stays outside is judged tensor by tensor.
bool soundsLikeTraining(std::string_view name)
{
    const std::string lower = lowerCase(name);
    return isOneOf(lower, trainingNames) || std::ranges::any_of(trainingWords, [&](std::string_view word) {
               return lower.find(word) != std::string::npos;
           });
}

bool isWeight(const Item &item, std::string_view root)
{
    if (!item.isTensor())
        return false;
    const Tensor &tensor = *item.tensor();
    // NumPy's texts, such as the names of the classes.
    const bool isText = tensor.storedAs().starts_with("<U") || tensor.storedAs().starts_with("|S");
    return tensor.count() > 0 && !isText && !isDerivedBuffer(item.key, tensor) &&
           !isTrainingState(item.key, tensor, root);
}

/// A tensor, seen from one of the containers above it.
struct Entry {
    const Item *item;
    /// Its name there, which is its own or that of a container.
    std::string_view name;
    bool isLeaf;
    /// Where the next name is: in the path, or in the key of a format without containers.
    std::size_t next;

    static Entry at(const Item &item, std::size_t position, bool nests)
    {
        if (nests)
            return {&item, item.path[position].text, position + 1 == item.path.size(), position + 1};
        const std::size_t slash = item.key.find('/', position);
        return {&item, std::string_view(item.key).substr(position, slash - position),
                slash == std::string::npos, slash + 1};
    }

    bool isDotted() const { return name.find('.') != std::string_view::npos; }
};

/// The tensors under one name at some level.
struct Branch {
    std::vector<Entry> entries;

    bool hasContainer(Names names) const
    {
        return std::ranges::any_of(
            entries, [&](const Entry &entry) { return !entry.isLeaf && isOneOf(entry.name, names); });
    }

    /// Flax once kept the weights inside the optimizer.
    bool wrapsWeights() const { return hasContainer({"target", "params", "model"}); }

    /// A torch state dict is complete in itself: its siblings are other models or training state.
    bool isStateDict() const
    {
        return std::ranges::all_of(entries, &Entry::isLeaf) && std::ranges::any_of(entries, &Entry::isDotted);
    }
};

struct Level {
    /// The names above, each with its slash.
    std::string prefix;
    bool nests;
    std::map<std::string, Branch, std::less<>> branches;
    std::vector<Entry> leaves;

    Level(const std::vector<Entry> &entries, std::string above, bool hasContainers)
        : prefix(std::move(above)), nests(hasContainers)
    {
        for (const Entry &entry : entries) {
            if (entry.isLeaf)
                leaves.push_back(entry);
            else
                branches[std::string(entry.name)].entries.push_back(
                    Entry::at(*entry.item, entry.next, nests));
        }
    }

    bool hasWeightsBeside(const std::string &name) const
    {
        const auto holdsWeights = [root = prefix + name](const std::vector<Entry> &entries) {
            return std::ranges::any_of(entries,
                                       [&](const Entry &entry) { return isWeight(*entry.item, root); });
        };
        return holdsWeights(leaves) || std::ranges::any_of(branches, [&](const auto &other) {
                   return other.first != name && holdsWeights(other.second.entries);
               });
    }

    bool wrapsModel(const std::string &name) const
    {
        const auto found = branches.find(name);
        if (found == branches.end())
            return false;
        if (isOneOf(name, stateDictNames))
            return true;
        if (soundsLikeTraining(name) && !found->second.wrapsWeights())
            return false;
        if (found->second.isStateDict())
            return std::ranges::none_of(leaves, &Entry::isDotted);
        const auto canBeLeft = [&](const auto &entry) {
            const auto &[other, branch] = entry;
            // Beside an optimizer's `target`, `state` is the optimizer's; beside `params`, it is the model's.
            if (soundsLikeTraining(other))
                return other == "state" ? name == "target"
                                        : !(name == "model_state" && branch.wrapsWeights());
            return isAverageOrWrapper(other) && (other != "model" || name == "module");
        };
        return std::ranges::all_of(leaves, soundsLikeTraining, &Entry::name) &&
               std::ranges::all_of(
                   branches, [&](const auto &entry) { return entry.first == name || canBeLeft(entry); });
    }

    bool canEnter(const std::string &name) const
    {
        return wrapsModel(name) && (nests || !hasWeightsBeside(name));
    }

    std::optional<std::string> choose() const
    {
        for (const Names &names : {stateDictNames, wrapperNames}) {
            for (const std::string_view name : names) {
                if (canEnter(std::string(name)))
                    return std::string(name);
            }
        }
        // One state dict under a name of the author's own, beside nothing but training state. Without
        // containers, only that state shows that the name is not a part of the keys.
        std::vector<std::string> models;
        for (const auto &[name, branch] : branches) {
            if (!soundsLikeTraining(name))
                models.push_back(name);
        }
        if (models.size() == 1 && (nests || branches.size() + leaves.size() > 1) &&
            branches.at(models[0]).isStateDict() && canEnter(models[0]))
            return models[0];
        if (models.size() == 1 && holdsJob(models[0]))
            return models[0];
        return std::nullopt;
    }

    /// As `app` does in torch.distributed.checkpoint: a name of the author's own around a model's state dict,
    /// or around a model and its optimizer.
    bool holdsJob(const std::string &name) const
    {
        if (hasWeightsBeside(name))
            return false;
        const Level inside(branches.at(name).entries, prefix + name + '/', nests);
        const bool hasOptimizer = std::ranges::any_of(
            inside.branches, [](const auto &entry) { return lowerCase(entry.first).starts_with("optim"); });
        return std::ranges::any_of(inside.branches, [&](const auto &entry) {
            const auto &[model, branch] = entry;
            return (model == "model" || model == "module" || isOneOf(model, stateDictNames)) &&
                   (hasOptimizer || (nests && branch.isStateDict())) && inside.canEnter(model);
        });
    }

    /// The subtrees, but for the chosen one, that may hold weights.
    void listOthers(const std::optional<std::string> &chosen, std::vector<std::string> &others) const
    {
        for (const auto &[name, branch] : branches) {
            if (name != chosen && !soundsLikeTraining(name) &&
                (chosen || branch.isStateDict() || isAverageOrWrapper(name)))
                others.push_back(prefix + name);
        }
        if (chosen)
            return;
        if (branches.contains("params"))
            others.push_back(prefix + "params");
        if (const auto found = branches.find("optimizer");
            found != branches.end() && found->second.hasContainer({"target"}))
            others.push_back(prefix + "optimizer/target");
    }
};

std::string normalised(std::string_view root)
{
    while (root.ends_with('/'))
        root.remove_suffix(1);
    while (root.starts_with('/'))
        root.remove_prefix(1);
    return std::string(root.empty() ? wholeFile : root);
}

std::string prefixOf(const std::string &root)
{
    return root == wholeFile ? "" : root + '/';
}

} // namespace

RootChoice detectRoot(const Checkpoint &checkpoint)
{
    if (dynamic_cast<const JoinedComponents *>(checkpoint.tree()->native.get()))
        return {std::string(wholeFile)};
    const bool nests = checkpoint.contents().nests;
    std::vector<Entry> entries;
    entries.reserve(checkpoint.items().size());
    for (const Item &item : checkpoint.items()) {
        if (item.isTensor())
            entries.push_back(Entry::at(item, 0, nests));
    }
    RootChoice choice;
    for (std::optional<std::string> name = ""; name;) {
        Level level(entries, choice.root, nests);
        name = level.choose();
        level.listOthers(name, choice.others);
        if (name) {
            choice.root += *name + '/';
            entries = std::move(level.branches.at(*name).entries);
        }
    }
    choice.root = normalised(choice.root);
    return choice;
}

std::vector<std::string> wantedRoots(const std::string &given, const std::vector<std::string> &others)
{
    return given.empty() ? others : std::vector{given};
}

Rooted::Rooted(CheckpointPtr checkpoint, const std::vector<std::string> &wanted)
    : m_checkpoint(std::move(checkpoint)), m_isDetected(wanted.empty())
{
    RootChoice detected = detectRoot(*m_checkpoint);
    m_others = std::move(detected.others);
    m_others.insert(m_others.begin(), detected.root);

    auto items = std::make_shared<std::vector<const Item *>>();
    for (const std::string &root : wanted.empty() ? std::vector{detected.root} : wanted) {
        m_root = normalised(root);
        m_prefix = prefixOf(m_root);
        for (const Item &item : m_checkpoint->items()) {
            if (contains(item))
                items->push_back(&item);
        }
        if (!items->empty() || m_prefix.empty()) {
            m_items = std::move(items);
            std::erase(m_others, m_root);
            return;
        }
    }
    throw FileError(m_checkpoint->path(), fmt::format("it has no root '{}'; the candidates are: {}",
                                                      joinText(wanted, "' or '"), listSome(m_others, 8)));
}

const Item *Rooted::find(std::string_view key) const
{
    return m_prefix.empty() ? m_checkpoint->find(key) : m_checkpoint->find(wholeKey(key));
}

TensorPtr Rooted::findTensor(std::string_view key) const
{
    const Item *item = find(key);
    return item ? item->tensor() : nullptr;
}

std::vector<const Item *> weightsOutside(const Rooted &rooted)
{
    std::set<Shape> shapes;
    // The average of another network is no copy of what is inside.
    const auto averagesOtherWeights = [&](const Item &item) {
        if (!item.isTensor() || item.tensor()->rank() < 2 || !isFloating(item.tensor()->dtype()) ||
            !namesAverage(item.key.substr(0, item.key.find('/'))) ||
            isDerivedBuffer(item.key, *item.tensor()))
            return false;
        for (const Item *inside : shapes.empty() ? rooted.items() : std::vector<const Item *>())
            shapes.insert(inside->isTensor() ? inside->tensor()->shape() : Shape());
        return !shapes.contains(item.tensor()->shape());
    };
    std::vector<const Item *> weights;
    for (const Item &item : rooted.checkpoint()->items()) {
        if (!rooted.contains(item) && (isWeight(item, rooted.root()) || averagesOtherWeights(item)))
            weights.push_back(&item);
    }
    if (weights.empty())
        return weights;
    std::unordered_set<const Tensor *> inside;
    for (const Item *item : rooted.items())
        inside.insert(item->tensor().get());
    std::erase_if(weights, [&](const Item *item) { return inside.contains(item->tensor().get()); });
    return weights;
}

} // namespace tensorgraft
