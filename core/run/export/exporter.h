#pragma once

#include "core/run/export/export_cache.h"
#include "core/run/export/library_folder.h"
#include "core/run/export/open_model.h"

// Speaks with resources/export.
namespace tensorgraft {

struct ModelToBuild {
    ModelRequest request;
    /// As the exporter calls it.
    std::string kind;
    std::optional<LibraryFolder> folder;
    /// For a `.pt2` file or a trace. The exporter learns only what it takes.
    ProgramPtr opened;
};

/// Opens what can be opened without Python. Throws Error.
ModelToBuild modelToBuild(const ModelRequest &request, const Context &context);

struct ExporterAnswer : ExportedFiles {
    /// As in description.h: for each model, and then perhaps for the student's twin. Null for one that is
    /// open.
    const Value::List &programs() const { return json.at("programs").asList(); }
    KeyedTensors tensorsOf(std::size_t program, const std::string &owner) const;
};

enum class ExporterTask { Export, Record };

/// From the cache, or else from a child process.
ExporterAnswer askExporter(ExporterTask task, const std::vector<ModelToBuild> &models,
                           const ModelOptions &options, const Context &context);

} // namespace tensorgraft
