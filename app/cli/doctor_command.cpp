#include "app/cli/command.h"
#include "app/cli/terminal.h"
#include "core/base/installation.h"
#include "core/base/libraries.h"
#include "core/base/library_folder.h"
#include "core/base/parallel.h"
#include "core/base/text.h"
#include "core/compute/compute.h"
#include "core/compute/gpu_wheel.h"
#include "core/formats/format.h"

#include <filesystem>

namespace tensorgraft::cli {
namespace {

Status run(const Arguments &arguments, const Context & /*context*/)
{
    const compute::Status computing = compute::status(arguments.text("--device", "auto"));
    const std::string torchFolder = folderOfLibrary("libtorch_cpu.so");
    const bool lacksCuda =
        !torchFolder.empty() && !std::filesystem::exists(torchFolder + "/libtorch_cuda.so");
    const std::string gpuSetup = lacksCuda ? compute::gpuWheelCommand() : "";
    Value libraries = Value::Map{{"libtorch", textOrNull(computing.version)}};
    for (const Field &library : linkedLibraries())
        libraries.set(library.name, library.value);
    std::vector<std::string> formats;
    for (const Format &format : allFormats())
        formats.emplace_back(format.name);
    // Absent on purpose from a build for servers, so not a problem.
    const std::string window = programPath("tensorgraft-gui");
    const bool hasWindow = std::filesystem::exists(window);

    Diagnostics problems;
    if (!computing.problem.empty())
        problems.push_back({.kind = "compute", .message = computing.problem});
    if (const std::string &failure = compute::loadGpuWheel(); !failure.empty())
        problems.push_back({.kind = "installation", .message = failure});
    if (!std::filesystem::is_directory(resourcePath("recipes")))
        problems.push_back({.kind = "installation",
                            .message = "the built-in recipes are not in " + resourcePath("recipes")});

    if (arguments.json()) {
        Value report = Value::Map{{"version", programVersion()},
                                  {"libraries", libraries},
                                  {"libtorch_folder", textOrNull(torchFolder)},
                                  {"device", textOrNull(computing.device)},
                                  {"gpus", Value::listOf(computing.gpus)},
                                  {"why_no_gpu", textOrNull(computing.whyNoGpu)},
                                  {"gpu_setup", textOrNull(gpuSetup)},
                                  {"workers", workerCount()},
                                  {"formats", Value::listOf(formats)},
                                  {"window", hasWindow ? Value(window) : Value()}};
        addDiagnostics(report, problems);
        printJson(report);
    } else {
        std::vector<std::vector<std::string>> rows = {{"tensorgraft", std::string(programVersion())}};
        for (const Field &library : libraries.asMap())
            rows.push_back({library.name, library.value.isNull() ? "not loaded" : library.value.asText()});
        if (!torchFolder.empty())
            rows.push_back({"libtorch in", std::filesystem::weakly_canonical(torchFolder)});
        rows.push_back({"device", computing.device.empty() ? "none" : computing.device});
        for (std::size_t i = 0; i < computing.gpus.size(); ++i)
            rows.push_back({"cuda:" + std::to_string(i), computing.gpus[i]});
        if (!computing.whyNoGpu.empty())
            rows.push_back({"no GPU", computing.whyNoGpu});
        if (lacksCuda)
            rows.push_back({"to use a GPU", gpuSetup});
        rows.push_back({"workers", std::to_string(workerCount())});
        rows.push_back({"formats", joinText(formats, ", ")});
        rows.push_back({"window", hasWindow ? window : "not installed"});
        printTable(rows);
        printDiagnostics(problems, {});
    }
    return problems.empty() ? Status::Yes : Status::No;
}

} // namespace

Command doctorCommand()
{
    return {"doctor",
            "Report the libraries and devices in use",
            {{"--device", "DEVICE", "The device to check: auto, cpu, cuda or cuda:N"}},
            run};
}

} // namespace tensorgraft::cli
