#include "core/engine/stored_weights.h"

#include "core/base/json.h"
#include "core/base/text.h"
#include "core/engine/conversion.h"
#include "core/engine/output_tree.h"
#include "core/formats/format.h"
#include "core/formats/output_file.h"
#include "core/io/paths.h"
#include "core/model/config/json_text.h"
#include "core/model/model.h"
#include "core/plan/stamp.h"

#include <fmt/core.h>

namespace tensorgraft {
namespace {

namespace fs = std::filesystem;
using Severity = Diagnostic::Severity;

constexpr std::int64_t maxIndexBytes = 256 << 20;

const Format &writerOf(const Checkpoint &file)
{
    const std::string &name = file.contents().format;
    const auto format = std::ranges::find_if(
        allFormats(), [&](const Format &one) { return one.name == name && !one.extensions.empty(); });
    if (format == allFormats().end())
        throw FileError(file.path(),
                        fmt::format("a checkpoint in the format {} cannot be saved in place", name));
    return *format;
}

std::int64_t sumOver(const Checkpoint &content, std::int64_t (Tensor::*size)() const)
{
    std::int64_t sum = 0;
    for (const Item &item : content.items())
        sum = std::min(sum + (item.isTensor() ? (*item.tensor().*size)() : 0), INT64_MAX / 4);
    return sum;
}

Metadata withoutStamp(Metadata metadata)
{
    writeStamp(metadata, std::nullopt);
    return metadata;
}

void checkMetadataIsHeld(const Format &format, const Metadata &metadata, const std::string &path,
                         Diagnostics &diagnostics)
{
    if (const Metadata own = withoutStamp(metadata); !format.holdsMetadata && !own.empty())
        diagnostics.push_back({Severity::Problem, "unsupported",
                               fmt::format("{} is in the format {}, which holds no metadata such as '{}'",
                                           path, format.name, own.front().first)});
}

PendingFile weightsFile(const std::string &path, const Format &format, const CheckpointPtr &content,
                        std::int64_t bytes)
{
    return {path, [&format, content](OutputFile &file) { format.write(*content, file); }, bytes};
}

FileChanges layOutOneFile(const Plan &plan, const PlanRequest &request, const std::string &name,
                          Diagnostics &diagnostics, const Context &context)
{
    const Checkpoint &source = *plan.source.checkpoint();
    const Format &format = writerOf(source);
    // The content has told the format, and the name need not.
    std::string path = fs::path(source.folder()->path()) / name;
    if (std::ranges::none_of(format.extensions, [&](std::string_view one) { return path.ends_with(one); }))
        path += format.extensions.front();
    const Conversion conversion = prepareConversion(plan, {path}, context, &request);
    std::ranges::copy(conversion.diagnostics, std::back_inserter(diagnostics));
    checkMetadataIsHeld(format, plan.output.metadata, name, diagnostics);
    const auto isSame = [](const Item &a, const Item &b) { return a.key == b.key && a.node == b.node; };
    if (std::ranges::equal(conversion.output->items(), source.items(), isSame) &&
        withoutStamp(plan.output.metadata) == withoutStamp(source.contents().metadata))
        return {};
    return {{weightsFile(name, format, conversion.output, conversion.tensorBytes)}};
}

/// A shard, or the only file of a component.
struct StoredFile {
    std::string path;
    CheckpointPtr before;
    std::vector<Child> children;
    bool hasNewItems = false;
};

struct StoredComponent {
    /// Empty without shards.
    std::string index;
    std::vector<StoredFile> files;
};

/// Deals an output out to the files of a model in shards or components.
class Dealer {
public:
    Dealer(const Plan &plan, Diagnostics &diagnostics, const Context &context)
        : m_plan(plan), m_source(*plan.source.checkpoint()), m_model(modelOf(m_source).folder),
          m_top(m_source.folder()->path()), m_diagnostics(diagnostics)
    {
        for (const std::string &path : m_model.weightFiles) {
            StoredComponent &component = m_components[prefixOf(path)];
            if (path.ends_with(".json"))
                component.index = path;
            else
                component.files.push_back({path});
        }
        for (auto &[prefix, component] : m_components) {
            if (component.files.empty() || (component.index.empty() && component.files.size() > 1))
                throw FileError(m_source.path(), "it lies in several files without an index of shards, and "
                                                 "cannot be saved in place");
            for (StoredFile &file : component.files)
                read(file, prefix, context);
        }
    }

    FileChanges layOut()
    {
        deal(Checkpoint(assembleOutput(m_plan, false, m_diagnostics)));
        for (auto &[prefix, component] : m_components)
            layOut(prefix, component);
        return std::move(m_changes);
    }

private:
    std::string prefixOf(std::string_view key) const
    {
        const Component *component = m_model.componentOf(key);
        return component ? component->prefix : "";
    }

    void read(StoredFile &file, const std::string &prefix, const Context &context)
    {
        file.before = openCheckpoint(m_top / file.path, context);
        const auto isNested = [](const Item &item) { return item.path.size() != 1; };
        if (file.before->tree()->kind != Node::Kind::Map ||
            std::ranges::any_of(file.before->items(), isNested))
            throw FileError(file.before->path(), "it is no flat state dict, and cannot be saved in place as "
                                                 "a part of its folder");
        for (const Item &item : file.before->items())
            m_homes[prefix + item.key].push_back(&file);
    }

    /// Where the key is now, or else where the tensor that it is made of is.
    std::vector<StoredFile *> homesOf(const Item &item, const std::string &prefix) const
    {
        auto found = m_homes.find(item.key);
        const std::string root = m_plan.source.wholeKey("");
        if (found == m_homes.end() && item.key.starts_with(root)) {
            const PlannedTensor *planned = m_plan.find(std::string_view(item.key).substr(root.size()));
            if (planned && planned->firstSource && prefixOf(planned->firstSource->key) == prefix)
                found = m_homes.find(planned->firstSource->key);
        }
        return found == m_homes.end() ? std::vector<StoredFile *>() : found->second;
    }

    void deal(const Checkpoint &output)
    {
        std::vector<std::string> strays;
        for (const Item &item : output.items()) {
            const std::string prefix = prefixOf(item.key);
            const auto component = m_components.find(prefix);
            const Item *old = m_source.find(item.key);
            // A new key with a slash is meant for a subfolder that is not there.
            if (component == m_components.end() ||
                (!old && m_components.size() > 1 && item.key.find('/', prefix.size()) != std::string::npos)) {
                strays.push_back(item.key);
                continue;
            }
            std::vector<StoredFile *> homes = homesOf(item, prefix);
            if (homes.empty())
                homes = {&component->second.files.back()};
            // A plain value may be in every shard.
            for (StoredFile *file : homes) {
                file->children.push_back({{item.key.substr(prefix.size())}, item.node});
                file->hasNewItems = file->hasNewItems || !old || old->node != item.node;
            }
        }
        if (!strays.empty())
            m_diagnostics.push_back(
                {Severity::Problem, "unsupported",
                 "these belong to none of the folder's components; rename or drop them: " +
                     listSome(strays)});
    }

    /// A file's own entries, with the plan's changes to those of the whole. A new entry goes into every file.
    Metadata metadataOf(const StoredFile &file, const std::string &prefix) const
    {
        const Metadata before = withoutStamp(m_source.contents().metadata);
        const Metadata after = withoutStamp(m_plan.output.metadata);
        const auto has = [](const Metadata &all, const std::string &name) {
            return std::ranges::count(all, name, &Metadata::value_type::first) > 0;
        };
        Metadata own = file.before->contents().metadata;
        const auto change = [&](const std::string &name, const Value &text) {
            const std::string owner = prefixOf(name);
            const std::string plain = name.substr(owner.size());
            if ((owner.empty() || owner == prefix) && (has(own, plain) || !has(before, name)))
                setMetadata(own, plain, text);
        };
        for (const auto &[name, text] : before) {
            if (!has(after, name))
                change(name, {});
        }
        for (const auto &entry : after) {
            if (std::ranges::count(before, entry) == 0)
                change(entry.first, entry.second);
        }
        return own;
    }

    void layOut(const std::string &prefix, StoredComponent &component)
    {
        const auto isEmptied = [](const StoredFile &file) { return file.children.empty(); };
        const auto changes = [&](const StoredFile &file) {
            return file.hasNewItems || file.children.size() != file.before->items().size() ||
                   metadataOf(file, prefix) != file.before->contents().metadata;
        };
        if (std::ranges::none_of(component.files, changes))
            return;
        const auto first = std::ranges::find_if_not(component.files, isEmptied);
        if (first == component.files.end()) {
            m_diagnostics.push_back(
                {Severity::Problem, "unsupported",
                 fmt::format("no tensor is left for {}, without which the folder does not load",
                             component.files.front().path)});
            return;
        }
        const std::optional<Stamp> stamp = readStamp(m_plan.output.metadata);
        std::vector<Shard> shards;
        for (const StoredFile &file : component.files) {
            if (isEmptied(file)) {
                m_changes.removed.push_back(file.path);
                continue;
            }
            Contents contents = file.before->contents();
            contents.tree = mapNode(file.children, contents.tree->native);
            contents.metadata = metadataOf(file, prefix);
            // Readers take the metadata of the first shard for that of all.
            const bool takesStamp = stamp && writerOf(*file.before).holdsMetadata;
            if (takesStamp)
                writeStamp(contents.metadata, stamp);
            const bool isWritten =
                changes(file) || (&file == &*first && contents.metadata != file.before->contents().metadata);
            shards.push_back({file.path, std::make_shared<Checkpoint>(std::move(contents))});
            if (isWritten)
                write(file, shards.back().content);
        }
        if (!component.index.empty())
            writeIndex(component, shards);
    }

    void write(const StoredFile &file, const CheckpointPtr &content)
    {
        const Format &format = writerOf(*file.before);
        for (const auto check : {format.check, format.checkFile})
            std::ranges::move(check ? check(*content) : Diagnostics(), std::back_inserter(m_diagnostics));
        checkMetadataIsHeld(format, content->contents().metadata, file.path, m_diagnostics);
        m_changes.written.push_back(
            weightsFile(file.path, format, content, sumOver(*content, &Tensor::bytes)));
    }

    /// All that the index has besides stays as it is written.
    void writeIndex(const StoredComponent &component, const std::vector<Shard> &shards)
    {
        const std::string original = readSmallFile(m_top / component.index, maxIndexBytes);
        const Value index = parseJson(original);
        std::string text = original;
        const fs::path folder = fs::path(component.index).parent_path();
        std::map<std::string, std::string> places;
        for (const Shard &shard : shards) {
            const std::string name = folder.empty() ? fs::path(shard.fileName)
                                                    : fs::path(shard.fileName).lexically_relative(folder);
            for (const Item &item : shard.content->items())
                places.emplace(item.key, name);
        }
        const Value::Map &listed = index.at("weight_map").asMap();
        const auto stays = [&](const Field &field) {
            const auto place = places.find(field.name);
            return place != places.end() && field.value == Value(place->second);
        };
        if (listed.size() != places.size() || !std::ranges::all_of(listed, stays)) {
            Value::Map map;
            for (const auto &[key, name] : places)
                map.push_back({key, name});
            config::setAt(text, "weight_map", map);
        }
        // By the difference, since writers count buffers and tied tensors in their own ways.
        for (const auto &[field, size] : {std::pair("metadata.total_size", &Tensor::bytes),
                                          std::pair("metadata.total_parameters", &Tensor::count)}) {
            std::int64_t growth = 0;
            for (const Shard &shard : shards)
                growth += sumOver(*shard.content, size);
            for (const StoredFile &file : component.files)
                growth -= sumOver(*file.before, size);
            const Value *total = config::findAt(index, field);
            if (growth != 0 && total && total->isInteger())
                config::setAt(
                    text, field,
                    std::max<std::int64_t>(
                        std::clamp<std::int64_t>(total->asInteger(), 0, INT64_MAX / 2) + growth, 0));
        }
        if (text != original)
            m_changes.written.push_back(
                {component.index, [text](OutputFile &file) { file.write(0, text); }, std::ssize(text)});
    }

    const Plan &m_plan;
    const Checkpoint &m_source;
    const ModelFolder &m_model;
    fs::path m_top;
    Diagnostics &m_diagnostics;
    /// By prefix.
    std::map<std::string, StoredComponent> m_components;
    /// By whole key.
    std::unordered_map<std::string, std::vector<StoredFile *>> m_homes;
    FileChanges m_changes;
};

} // namespace

FileChanges layOutAsStored(const Plan &plan, const PlanRequest &request, Diagnostics &diagnostics,
                           const Context &context)
{
    const Checkpoint &source = *plan.source.checkpoint();
    writerOf(source);
    const ModelFolder &model = modelOf(source).folder;
    if (!model.isWhole && isFolderAt(source.path()))
        throw FileError(source.path(), "a checkpoint that is a folder of pieces cannot be saved in place");
    const bool hasSubfolders = std::ranges::any_of(
        model.components, [](const Component &component) { return !component.prefix.empty(); });
    if (model.weightFiles.size() == 1 && !hasSubfolders)
        return layOutOneFile(plan, request, model.weightFiles.front(), diagnostics, context);
    std::ranges::copy(plan.diagnostics, std::back_inserter(diagnostics));
    return Dealer(plan, diagnostics, context).layOut();
}

} // namespace tensorgraft
