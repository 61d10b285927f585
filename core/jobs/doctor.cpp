#include "core/jobs/doctor.h"

#include "core/base/diagnostic_report.h"
#include "core/base/installation.h"
#include "core/base/libraries.h"
#include "core/base/library_folder.h"
#include "core/base/parallel.h"
#include "core/base/window.h"
#include "core/compute/gpu_wheel.h"
#include "core/formats/format.h"

#include <filesystem>

namespace tensorgraft::jobs {

Value DoctorResult::json() const
{
    Value report = Value::Map{{"version", programVersion()},
                              {"libraries", libraries},
                              {"libtorch_folder", textOrNull(torchFolder)},
                              {"device", textOrNull(computing.device)},
                              {"gpus", Value::listOf(computing.gpus)},
                              {"why_no_gpu", textOrNull(computing.whyNoGpu)},
                              {"gpu_setup", textOrNull(gpuSetup)},
                              {"workers", workers},
                              {"formats", Value::listOf(formats)},
                              {"window", textOrNull(window)}};
    addDiagnostics(report, diagnostics);
    return report;
}

DoctorResult run(const DoctorRequest &request)
{
    namespace fs = std::filesystem;
    DoctorResult result{.computing = compute::status(request.device), .workers = workerCount()};
    result.libraries = {{"libtorch", textOrNull(result.computing.version)}};
    std::ranges::copy(linkedLibraries(), std::back_inserter(result.libraries));
    result.torchFolder = folderOfLibrary("libtorch_cpu.so");
    if (!result.torchFolder.empty() && !fs::exists(result.torchFolder + "/libtorch_cuda.so"))
        result.gpuSetup = compute::gpuWheelCommand();
    for (const Format &format : allFormats()) {
        if (std::ranges::count(result.formats, format.name) == 0)
            result.formats.emplace_back(format.name);
    }
    result.window = findWindow();

    Diagnostics &problems = result.diagnostics;
    if (!result.computing.problem.empty())
        problems.push_back({.kind = "compute", .message = result.computing.problem});
    if (const std::string &failure = compute::loadGpuWheel(); !failure.empty())
        problems.push_back({.kind = "installation", .message = failure});
    if (!fs::is_directory(resourcePath("recipes")))
        problems.push_back({.kind = "installation",
                            .message = "the built-in recipes are not in " + resourcePath("recipes")});
    return result;
}

} // namespace tensorgraft::jobs
