#pragma once

#include "core/jobs/lora_output.h"

namespace tensorgraft::jobs {

struct LoraConvertRequest {
    enum class Dialect { Peft, Kohya, Diffusers };

    PlanSource adapter;
    Dialect to = Dialect::Peft;
    /// The model that it is for, where its names do not tell enough.
    std::optional<PlanSource> base;
    /// The one network of a pipeline that the output is for, such as `unet`; or empty.
    std::string network;
    /// For an adapter that states none.
    std::optional<double> scale;
    LoraOutput how;
};

/// Opens ADAPTER and --base. From --to, --network, --scale, --variant, and those of loraOutputFrom().
LoraConvertRequest openLoraConvertRequest(const Options &options, const Context &context = {});

ConvertResult run(const LoraConvertRequest &request, const Context &context = {});

} // namespace tensorgraft::jobs
