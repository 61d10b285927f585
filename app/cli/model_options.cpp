#include "app/cli/model_options.h"

namespace tensorgraft::cli {

std::vector<Parameter> withModelParameters(std::vector<Parameter> own)
{
    own.insert(own.end(),
               {{"--python", "PATH", "The interpreter that builds models (default: python3 on the PATH)"},
                {"--trust-remote-code", "", "Let a model's folder run the Python code that it holds"},
                {"--prompt", "TEXT", "Run language models on this text, through their tokenizer"}});
    return own;
}

} // namespace tensorgraft::cli
