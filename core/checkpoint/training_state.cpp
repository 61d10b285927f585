#include "core/checkpoint/training_state.h"

#include "core/base/text.h"

#include <algorithm>

namespace tensorgraft {
namespace {

using Names = std::initializer_list<std::string_view>;
using Words = std::vector<std::string>;

// A container with one of these words or names holds state, even under the names of the weights.
const Names optimizerWords = {"opt",        "optim",     "optims",     "optimizer",
                              "optimizers", "optimiser", "optimisers", "adam"};
const Names stateWords = {"scheduler", "schedulers", "sched",   "rng", "rngs",  "prng",
                          "callbacks", "dataloader", "sampler", "amp", "scaler"};
const Names stateNames = {"args",         "cfg",           "config",           "meta",
                          "metadata",     "hparams",       "hyper_parameters", "chrono",
                          "loops",        "hooks",         "history",          "metrics",
                          "message_hub",  "extra_state",   "param_states",     "param_groups",
                          "random_state", "random_states", "dynamic_scale",    "gradscaler"};
// These mostly name a record of the run, but a `loss` or a `metric_fc` may have weights of its own.
const Names recordWords = {
    "loss",      "losses",     "criterion", "metric", "metrics",    "history", "log",     "logs",
    "best",      "accum",      "step",      "steps",  "epoch",      "epochs",  "iter",    "iters",
    "iteration", "iterations", "lr",        "lrs",    "random",     "seed",    "acc",     "accs",
    "accuracy",  "accuracies", "top",       "prec",   "precision",  "recall",  "score",   "scores",
    "error",     "err",        "val",       "valid",  "validation", "eval",    "fitness", "perplexity",
    "ppl",       "psnr",       "ssim",      "fid",    "iou",        "miou",    "dice",    "auc",
    "bleu",      "wer",        "cer",       "mae",    "mse",        "rmse",    "elapsed", "results"};
const Names recordNames = {"key",           "f1",        "map",         "ap",
                           "time",          "exp_avg",   "exp_avg_sq",  "momentum_buffer",
                           "learning_rate", "grad_norm", "torch_state", "cuda_state",
                           "numpy_state",   "np_state"};
/// Too common in models to count, except for one number or for integers.
const Names tallyWords = {"ap", "map", "time", "tokens", "samples", "reward", "confusion", "idx", "indices"};
/// What the tensors of a layer end with.
const Names parameterWords = {"weight", "bias", "kernel", "embedding", "temperature"};
const Names averageWords = {"ema", "swa", "averaged", "polyak"};

bool isOneOf(std::string_view name, Names names)
{
    return std::ranges::find(names, name) != names.end();
}

bool hasAny(const Words &words, Names names)
{
    return std::ranges::any_of(words, [&](const std::string &word) { return isOneOf(word, names); });
}

/// Its runs of letters, cut also before a capital: `optimizerG`, `LRScheduler`, `acc1`.
Words wordsOf(std::string_view name)
{
    const auto isLower = [](char c) { return c >= 'a' && c <= 'z'; };
    const auto isUpper = [](char c) { return c >= 'A' && c <= 'Z'; };
    std::string spaced;
    for (std::size_t i = 0; i < name.size(); ++i) {
        if (i > 0 && isUpper(name[i]) &&
            (isLower(name[i - 1]) || (i + 1 < name.size() && isLower(name[i + 1]))))
            spaced += ' ';
        spaced += isLower(name[i]) || isUpper(name[i]) ? name[i] : ' ';
    }
    return splitText(lowerCase(spaced), ' ');
}

/// `below` is the tensor's key inside the record, which is empty when the record is the tensor.
bool looksLearnt(std::string_view key, std::string_view below, const Tensor &tensor)
{
    if (!isFloating(tensor.dtype()))
        return false;
    const std::string_view leaf = key.substr(key.find_last_of("./") + 1);
    if (leaf.starts_with("logit_") || (leaf.starts_with("log_") && !leaf.starts_with("log_loss")))
        return true;
    // A loss's bare `weight` of one axis holds the classes' weights, which are given.
    if (isOneOf(leaf, parameterWords) && below != "weight")
        return true;
    // A table of `val_losses` is a record, and a `best_prompt` is not.
    const bool isBareRecord = below.empty() && isOneOf(wordsOf(leaf).back(), recordWords);
    return !isBareRecord && std::ranges::count_if(tensor.shape(), [](auto size) { return size > 1; }) > 1;
}

/// As `point_sampler` or `opt_model`: a network's own state dict, under a name with a word of training in it.
bool isNetwork(const Words &name, std::string_view below)
{
    const bool isLayerTensor = below.find('/') == std::string_view::npos &&
                               isOneOf(below.substr(below.rfind('.') + 1), parameterWords);
    return isLayerTensor && (hasAny(name, {"sampler", "amp", "scaler"}) ||
                             (name.size() > 1 && hasAny(name, {"opt"}) && !hasAny(name, {"state"})));
}

} // namespace

bool namesAverage(std::string_view name)
{
    const Words words = wordsOf(name);
    // Haiku's batch norm keeps its statistics in `mean_ema` and `var_ema`.
    return (hasAny(words, averageWords) && !hasAny(words, {"mean", "var"})) ||
           (hasAny(words, {"avg", "shadow"}) && hasAny(words, {"model", "params", "state"}));
}

bool isTrainingState(std::string_view key, const Tensor &tensor, std::string_view root)
{
    if (!isFloating(tensor.dtype()) && tensor.dtype() != DType::Opaque && tensor.rank() == 0)
        return true;
    // The containers that it shares with the root say nothing about it.
    const std::string inside = std::string(root) + '/';
    const std::size_t common = std::ranges::mismatch(key, inside).in1 - key.begin();
    const std::size_t start = key.substr(0, common).rfind('/') + 1;
    // Beside an optimizer's `target`, `state` is the optimizer's; beside `params`, it is the model's.
    if (key.substr(start).starts_with("state/") && inside.substr(start).starts_with("target/"))
        return true;

    for (std::string_view rest = key.substr(start); !rest.empty();) {
        const std::string_view name = rest.substr(0, rest.find('/'));
        rest.remove_prefix(std::min(name.size() + 1, rest.size()));
        const std::string lower = lowerCase(name);
        const Words words = wordsOf(name);
        // Flax once kept the weights inside the optimizer.
        const bool isState = (hasAny(words, optimizerWords) && !rest.starts_with("target/")) ||
                             hasAny(words, stateWords) || isOneOf(lower, stateNames);
        if (namesAverage(name) || (isState && !rest.empty() && !isNetwork(words, rest)))
            return true;
        const bool isTally =
            rest.empty() && hasAny(words, tallyWords) && (tensor.count() == 1 || isInteger(tensor.dtype()));
        if ((isState || isTally || hasAny(words, recordWords) || isOneOf(lower, recordNames)) &&
            !looksLearnt(key, rest, tensor))
            return true;
    }
    return false;
}

} // namespace tensorgraft
