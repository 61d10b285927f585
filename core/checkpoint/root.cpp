#include "core/checkpoint/root.h"

#include "core/base/text.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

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
    "args",         "cfg",       "config", "meta",      "metadata",         "amp",
    "opt",          "state",     "chrono", "iter",      "iteration",        "step",
    "global_step",  "epoch",     "loss",   "criterion", "metrics",          "history",
    "scaler",       "callbacks", "loops",  "hparams",   "hyper_parameters", "extra_state",
    "param_states", "lr"};

bool isOneOf(std::string_view name, Names names)
{
    return std::ranges::find(names, name) != names.end();
}

bool isAverageOrWrapper(const std::string &name)
{
    const std::vector<std::string> words = splitText(lowerCase(name), '_');
    return isOneOf(name, stateDictNames) || name == "model" || name == "module" ||
           std::ranges::any_of(words, [](const std::string &word) { return word == "ema" || word == "swa"; });
}

bool isTrainingState(const std::string &name)
{
    const std::string lower = lowerCase(name);
    return isOneOf(lower, trainingNames) || std::ranges::any_of(trainingWords, [&](std::string_view word) {
               return lower.find(word) != std::string::npos;
           });
}

/// The tensors under one name at some level.
struct Branch {
    std::vector<std::string_view> keysBelow;

    /// Flax once kept the weights inside the optimizer.
    bool wrapsWeights() const
    {
        return std::ranges::any_of(keysBelow, [](std::string_view key) {
            return key.starts_with("target/") || key.starts_with("params/") || key.starts_with("model/");
        });
    }

    /// A torch state dict is complete in itself: its siblings are other models or training state.
    bool isStateDict() const
    {
        return std::ranges::none_of(keysBelow,
                                    [](std::string_view key) { return key.find('/') != key.npos; }) &&
               std::ranges::any_of(keysBelow, [](std::string_view key) { return key.find('.') != key.npos; });
    }
};

struct Level {
    std::map<std::string, Branch, std::less<>> branches;
    std::vector<std::string_view> leaves;

    explicit Level(const std::vector<std::string_view> &keys)
    {
        for (const std::string_view key : keys) {
            const std::size_t slash = key.find('/');
            if (slash == std::string_view::npos)
                leaves.push_back(key);
            else
                branches[std::string(key.substr(0, slash))].keysBelow.push_back(key.substr(slash + 1));
        }
    }

    bool canEnter(const std::string &name) const
    {
        const auto found = branches.find(name);
        if (found == branches.end())
            return false;
        if (isOneOf(name, stateDictNames))
            return true;
        if (isTrainingState(name) && !found->second.wrapsWeights())
            return false;
        if (found->second.isStateDict())
            return std::ranges::none_of(leaves,
                                        [](std::string_view key) { return key.find('.') != key.npos; });
        const auto canBeLeft = [&](const auto &entry) {
            const auto &[other, branch] = entry;
            // Beside an optimizer's `target`, `state` is the optimizer's; beside `params`, it is the model's.
            if (isTrainingState(other))
                return other == "state" ? name == "target"
                                        : !(name == "model_state" && branch.wrapsWeights());
            return isAverageOrWrapper(other) && (other != "model" || name == "module");
        };
        return std::ranges::all_of(leaves,
                                   [](std::string_view key) { return isTrainingState(std::string(key)); }) &&
               std::ranges::all_of(
                   branches, [&](const auto &entry) { return entry.first == name || canBeLeft(entry); });
    }

    std::optional<std::string> choose() const
    {
        for (const Names &names : {stateDictNames, wrapperNames}) {
            for (const std::string_view name : names) {
                if (canEnter(std::string(name)))
                    return std::string(name);
            }
        }
        // One state dict under a name of the author's own, beside nothing but training state.
        std::vector<std::string> models;
        for (const auto &[name, branch] : branches) {
            if (!isTrainingState(name))
                models.push_back(name);
        }
        if (models.size() == 1 && branches.at(models[0]).isStateDict() && canEnter(models[0]))
            return models[0];
        return std::nullopt;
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
    std::vector<std::string_view> keys;
    for (const Item &item : checkpoint.items()) {
        if (item.isTensor())
            keys.emplace_back(item.key);
    }
    RootChoice choice;
    for (std::optional<std::string> name = ""; name;) {
        Level level(keys);
        name = level.choose();
        for (const auto &[other, branch] : level.branches) {
            if (other != name && !isTrainingState(other) &&
                (name || branch.isStateDict() || isAverageOrWrapper(other)))
                choice.others.push_back(choice.root + other);
        }
        for (const std::string_view weights : {"params/", "optimizer/target/"}) {
            if (!name &&
                std::ranges::any_of(keys, [&](std::string_view key) { return key.starts_with(weights); }))
                choice.others.push_back(normalised(choice.root + std::string(weights)));
        }
        if (name) {
            choice.root += *name + '/';
            keys = std::move(level.branches.at(*name).keysBelow);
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
    : m_checkpoint(std::move(checkpoint))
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

} // namespace tensorgraft
