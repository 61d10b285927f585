#include "app/cli/run_options.h"

#include "app/cli/plan_options.h"

namespace tensorgraft::cli {

using enum Parameter::Count;

std::vector<Parameter> withTeacherParameters(std::vector<Parameter> own)
{
    own.insert(
        own.end(),
        {{"--teacher", "M",
          "A model's folder, timm:NAME, torchvision:NAME, FILE.py:NAME, a .pt2 or TorchScript file, a stored "
          "trace, or a .yaml model file. Its code is run."},
         {"--teacher-weights", "W", "A checkpoint to load into the teacher"},
         {"--teacher-root", "P", "The subtree of that checkpoint that holds the weights"},
         {"--teacher-output", "NAME", "The one output of the teacher, or of the stored ones, that counts"},
         {"--input", "FILE", "Input tensors, whose first axis counts the samples"},
         {"--input-key", "[ARG=]KEY", "Take only this tensor of the file, for this argument of the model",
          Any},
         {"--input-shape", "[ARG=]SHAPE",
          "Random input, such as 8,3,224,224, or 8,16:1000 for integers below 1000", Any},
         {"--prompt", "TEXT", "Text for the model's tokenizer, as the input"},
         {"--python", "PATH", "The interpreter that builds models (default python3)"},
         {"--trust-remote-code", "", "Let a folder's own code run"},
         {"--seed", "N", "For all that is random (default 0)"},
         {"--batch-size", "N", "Samples that go through a model at once (default 32)"},
         {"--device", "DEVICE", "Where models run, whatever their files say: auto, cpu, cuda or cuda:N"}});
    return own;
}

std::vector<Parameter> withStudentParameters(std::vector<Parameter> own)
{
    own = withTeacherParameters(std::move(own));
    own.insert(
        own.end(),
        {{"--student", "M", "A model, as for --teacher, but no stored trace. Its code is run.", Required},
         {"--student-weights", "W", "A checkpoint to load into the student"},
         {"--student-root", "P", "The subtree of that checkpoint that holds the weights"},
         {"--student-output", "NAME", "The one output of the student that counts"},
         {"--student-input", "FILE", "The same samples as the student takes them, as at another resolution"},
         {"--student-input-key", "[ARG=]KEY", "As --input-key, for that file", Any},
         {"--source", "S", "Take the student's weights from the plan of converting this checkpoint", Any},
         variantParameter(),
         {"--target", "T", "That plan's target (default: the student's own tensors)"}});
    return withPlanParameters(std::move(own));
}

} // namespace tensorgraft::cli
