#pragma once

#include "core/model/folders/model_folder.h"
#include "core/model/parts/composite.h"

// What an adapter is, whatever its dialect, and apart from what is done with it.
namespace tensorgraft {

/// What an adapter does to one parameter of a model.
struct AdaptedModule {
    enum class Method {
        /// `scale * up @ down` is added; with a magnitude, it is DoRA.
        LowRank,
        /// `scale * bias` is added.
        Bias,
        /// `rows` replace those of the `tokens`.
        Tokens,
        /// Not computed.
        Other,
    };
    /// Whose names its tensors have: `lora_A`, `lora_down` or `lora.down`.
    enum class Dialect { Peft, Kohya, Diffusers };

    /// A parameter that it may be for, and what the config says about that one.
    struct Target {
        std::string parameter = "weight";
        /// Of one expert, where the halves hold several.
        std::int64_t rank = 0;
        /// Empty where nothing states it, or the tensor that does has no data.
        std::optional<double> alpha;
        /// For messages: "lora_alpha", "alpha_pattern", or the key of a tensor.
        std::string alphaSource;
    };

    Method method = Method::LowRank;
    Dialect dialect = Dialect::Peft;
    /// The start of its tensors' keys.
    std::string path;
    /// The network of a pipeline that it is for, as resources/adapters.json calls it, or empty.
    std::string component;
    /// The module's name in that network. Kohya writes underscores for its dots.
    std::string name;
    /// Several only with `target_parameters`, where the base's shapes must tell.
    std::vector<Target> targets{1};

    /// One that is absent has no key.
    Composite::Part down, up, mid, magnitude, alpha, bias, rows;
    /// Those of further adapters, of other methods, or of no account.
    std::vector<Composite::Part> others;

    bool isEmbedding = false;
    bool isRankStabilised = false;
    /// PEFT goes by each layer's class, and its config tells only of the last layer. Empty without a config.
    std::optional<bool> fanInFanOut;
    /// LyCORIS can have a magnitude for each input, where PEFT has one for each output.
    bool hasMagnitudePerInput = false;
    /// Further to alpha over the rank.
    double factor = 1;
    std::vector<std::int64_t> tokens;
    /// The entry of the file's metadata that holds its config, or empty.
    std::string metadata;

    /// What its config or its tensors ask for that is not computed, with the mend; or empty.
    std::string unsupported;
    /// Why it cannot be merged, with the mend: that, or an unknown scale; or empty.
    std::string obstacle;

    /// Those that are there, in a fixed order.
    std::vector<Composite::Part *> parts();
    std::vector<Composite::Part> storedParts() const;
    std::optional<double> scale(const Target &target) const;
    /// "LoRA", "rsLoRA", "DoRA"…
    std::string encoding() const;
};

/// A whole tensor that takes the place of the base's: of `modules_to_save`, a bias, a resized embedding.
struct SavedTensor {
    Composite::Part part;
    /// As for a module, and with the parameter's name.
    std::string component;
    std::string name;
    /// Whether it is of a copy of the module, so that what is tied to the original does not follow it.
    bool isOfCopy = false;
};

struct Adapter {
    std::vector<AdaptedModule> modules;
    /// Empty where it holds its base.
    std::vector<SavedTensor> saved;
    /// Whether it is a whole state dict.
    bool holdsBase = false;
    /// PEFT's `ensure_weight_tying`.
    bool keepsTies = false;
    /// What keeps even the saved tensors from being merged, or empty.
    std::string obstacle;
};

/// A checkpoint's items, with one entry in place of each composite's parts.
std::vector<Composite::Part> plainEntries(const Checkpoint &checkpoint, const Composites &composites);

/// The adapter among those `entries` of a checkpoint, or nothing. Of tensors it reads only the alphas.
std::optional<Adapter> readAdapter(const std::vector<Composite::Part> &entries, const Checkpoint &checkpoint,
                                   const ModelFolder &folder, const Context &context);

} // namespace tensorgraft
