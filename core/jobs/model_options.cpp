#include "core/jobs/model_options.h"

namespace tensorgraft::jobs {

ModelOptions modelOptionsFrom(const Options &options)
{
    ModelOptions model;
    model.python = options.text("--python", model.python);
    model.trustRemoteCode = options.has("--trust-remote-code");
    model.prompt = options.text("--prompt");
    model.seed = options.wholeNumber("--seed", 0, 0);
    return model;
}

} // namespace tensorgraft::jobs
