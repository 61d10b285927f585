#include "app/cli/command.h"
#include "core/base/installation.h"
#include "core/base/text.h"
#include "core/jobs/doctor.h"

#include <filesystem>

namespace tensorgraft::cli {
namespace {

void printFindings(const jobs::DoctorResult &result)
{
    const compute::Status &computing = result.computing;
    std::vector<Row> rows = {{"tensorgraft", std::string(programVersion())}};
    for (const Field &library : result.libraries)
        rows.push_back({library.name, library.value.isNull() ? "not loaded" : library.value.asText()});
    if (!result.torchFolder.empty())
        rows.push_back({"libtorch in", std::filesystem::weakly_canonical(result.torchFolder)});
    rows.push_back({"device", computing.device.empty() ? "none" : computing.device});
    for (std::size_t i = 0; i < computing.gpus.size(); ++i)
        rows.push_back({"cuda:" + std::to_string(i), computing.gpus[i]});
    if (!computing.whyNoGpu.empty())
        rows.push_back({"no GPU", computing.whyNoGpu});
    if (!result.gpuSetup.empty())
        rows.push_back({"to use a GPU", result.gpuSetup});
    rows.push_back({"workers", std::to_string(result.workers)});
    rows.push_back({"formats", joinText(result.formats, ", ")});
    rows.push_back({"window", result.window.empty() ? "not installed" : result.window});
    printTable(rows);
}

Status run(const Arguments &arguments, const Context &context)
{
    const jobs::DoctorResult result = jobs::run(jobs::DoctorRequest{context.device});
    return show(result, arguments, [&] { printFindings(result); });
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
