#include "core/model/config/known.h"
#include "core/model/config/mending.h"

#include <fmt/core.h>

#include <array>
#include <cmath>

namespace tensorgraft::config {
namespace {

/// Height and width.
using Extent = std::array<std::int64_t, 2>;

/// From one number, or from the last two of a list.
std::optional<Extent> extentOf(const Value &value)
{
    const Value::List sides = value.isList() ? value.asList() : Value::List{value, value};
    const auto isSide = [](const Value &side) {
        return side.isInteger() && side.asInteger() > 0 && side.asInteger() <= INT32_MAX;
    };
    if (sides.size() < 2 || !std::ranges::all_of(sides, isSide))
        return std::nullopt;
    return Extent{sides[sides.size() - 2].asInteger(), sides.back().asInteger()};
}

/// In the form that `former` has.
Value spelledLike(const Value &former, const Extent &extent)
{
    if (!former.isList() && extent[0] == extent[1])
        return extent[0];
    Value::List sides = former.isList() ? former.asList() : Value::List();
    sides.resize(std::max<std::size_t>(sides.size(), 2) - 2);
    sides.insert(sides.end(), extent.begin(), extent.end());
    return sides;
}

/// All its sizes keep their ratio, so that a crop still takes the same part of the picture.
void followProcessor(ConfigFile &file, const std::string &section, const Extent &former,
                     const Extent &present)
{
    const auto sideOf = [](const std::string &path) { return path.ends_with("width") ? 1U : 0U; };
    std::vector<std::pair<std::string, std::int64_t>> sizes;
    for (const char *name :
         {"size", "size.height", "size.width", "size.shortest_edge", "size.longest_edge",
          "max_image_size.longest_edge", "crop_size", "crop_size.height", "crop_size.width"}) {
        if (const std::optional<std::int64_t> size = file.integerBefore(section + name))
            sizes.emplace_back(section + name, *size);
    }
    if (std::ranges::none_of(sizes,
                             [&](const auto &size) { return size.second == former[sideOf(size.first)]; }))
        return;
    for (const auto &[path, size] : sizes) {
        const Extent scaled = {(size * present[0] + former[0] / 2) / former[0],
                               (size * present[1] + former[1] / 2) / former[1]};
        if (path.ends_with("size") && scaled[0] != scaled[1])
            file.follow(path, Value::Map{{"height", scaled[0]}, {"width", scaled[1]}});
        else
            file.follow(path, path.ends_with("edge") ? std::max(scaled[0], scaled[1]) : scaled[sideOf(path)]);
    }
}

/// The sizes that a picture is cut into tiles at are multiples of the image's.
void followTiles(ConfigFile &file, const std::string &section, const Extent &former, const Extent &present)
{
    const std::string path = section + known("image").at("tilings").asText();
    const Value *stated = file.before(path);
    if (!stated || !stated->isList())
        return;
    Value::List sizes;
    for (const Value &size : stated->asList()) {
        const std::optional<Extent> sides = extentOf(size);
        if (!sides || (*sides)[0] % former[0] != 0 || (*sides)[1] % former[1] != 0)
            return;
        sizes.push_back(
            spelledLike(size, {(*sides)[0] / former[0] * present[0], (*sides)[1] / former[1] * present[1]}));
    }
    file.follow(path, sizes);
}

/// What becomes of a count of patches with or without the class token, or of squares of them.
std::optional<std::int64_t> tokenCount(std::int64_t stated, const Extent &former, const Extent &present)
{
    if (stated == former[0] * former[1] + 1)
        return present[0] * present[1] + 1;
    for (std::int64_t side = 1; side <= 16; ++side) {
        if (stated * side * side == former[0] * former[1] && present[0] % side == 0 && present[1] % side == 0)
            return present[0] / side * (present[1] / side);
    }
    return std::nullopt;
}

Extent patchOf(const Weight &kernel)
{
    return {kernel.tensor->shape()[2], kernel.tensor->shape()[3]};
}

class ImageSize {
public:
    ImageSize(Mending &mending, Counterparts &table, Counterparts &kernel)
        : m_mending(mending), m_config(mending.config), m_table(table), m_kernel(kernel),
          m_witness(mending.shown(*table.is))
    {
    }

    void follow()
    {
        const Value &names = known("image");
        m_paths = fieldsFor(m_config, names, m_table.was->key);
        const std::optional<Extent> former =
            m_paths.empty() ? std::nullopt : extentOf(*m_config.before(m_paths[0]));
        const Extent formerPatch = patchOf(*m_kernel.was);
        m_patch = patchOf(*m_kernel.is);
        if (!former)
            return;
        const Extent grid = {(*former)[0] / formerPatch[0], (*former)[1] / formerPatch[1]};
        // A class token, and perhaps registers.
        const std::int64_t extra = tokensOf(*m_table.was) - grid[0] * grid[1];
        if (extra < 0 || extra > 8)
            return;
        const bool isGrid = m_table.was->tensor->rank() == 4;
        m_table.explain(m_table.was->tensor->rank() - 2);
        if (isGrid)
            m_table.explain(1);
        m_kernel.explain(2);
        m_kernel.explain(3);
        followPatch(formerPatch);

        const std::int64_t tokens = tokensOf(*m_table.is) - extra;
        const std::optional<Extent> present =
            newSize(tokens, grid, m_patch == formerPatch ? former : std::nullopt);
        if (present)
            followTokens(grid, {(*present)[0] / m_patch[0], (*present)[1] / m_patch[1]}, formerPatch);
        if (!present || *present == *former)
            return;
        for (const auto &[file, section] : places())
            followTiles(*file, section, *former, *present);
        for (const std::string &path : m_paths) {
            // A patch of the channels names a part of the same list.
            if (!m_config.isPatched(path) && m_config.before(path)->isList() &&
                m_config.before(path)->asList().size() == 3) {
                m_config.follow(path + ".1", (*present)[0]);
                m_config.follow(path + ".2", (*present)[1]);
            } else {
                m_config.follow(path, spelledLike(*m_config.before(path), *present));
            }
        }
        if (m_config.before("pretrained_cfg") &&
            m_config.after("pretrained_cfg.fixed_input_size") != Value(true))
            m_config.follow("model_args.img_size", spelledLike({}, *present));
        for (const Field &processor : names.at("processors").asMap()) {
            if (ConfigFile *file = m_mending.follower(processor.name))
                followProcessor(*file, processor.value.asText(), *former, *present);
        }
    }

private:
    static std::int64_t tokensOf(const Weight &table)
    {
        const Shape &shape = table.tensor->shape();
        return shape.size() == 4 ? shape[1] * shape[2] : shape[shape.size() - 2];
    }

    /// The sections of the config and of the processors' files, which may all repeat what follows from the
    /// grid.
    std::vector<std::pair<ConfigFile *, std::string>> places() const
    {
        std::vector<std::pair<ConfigFile *, std::string>> found;
        Sections sections = sectionsOf(m_config.original(), "");
        sections.push_back(sectionOf(m_paths[0]));
        for (const std::string &section : sections)
            found.emplace_back(&m_config, section);
        for (const Field &processor : known("image").at("processors").asMap()) {
            if (ConfigFile *file = m_mending.follower(processor.name)) {
                found.emplace_back(file, "");
                found.emplace_back(file, processor.value.asText());
            }
        }
        return found;
    }

    /// A language model is given a token for each patch, or for each square of them, and a processor leaves
    /// room for as many in the text.
    void followTokens(const Extent &former, const Extent &present, const Extent &formerPatch)
    {
        const Value &names = known("image");
        if (former == present && formerPatch == m_patch)
            return;
        const bool isResampled = std::ranges::any_of(
            listIn(names, "resamplers"), [&](const Value &name) { return m_config.before(name.asText()); });
        Value patched;
        for (const auto &[file, section] : places()) {
            const std::string patch = section + listIn(names, "patch")[0].asText();
            if (file != &m_config && file->before(patch) && extentOf(*file->before(patch)) == formerPatch)
                file->follow(patch, spelledLike(*file->before(patch), m_patch));
            for (const Value &name : isResampled ? Value::List() : listIn(names, "tokens")) {
                const std::string path = section + name.asText();
                const std::int64_t stated = file->integerBefore(path).value_or(0);
                if (file->isPatched(path))
                    patched = file->after(path);
                if (stated == 0 || former == present)
                    continue;
                if (const std::optional<std::int64_t> count = tokenCount(stated, former, present))
                    file->follow(path, *count);
                else if (!patched.isNull())
                    file->follow(path, patched);
                else
                    file->problem(
                        fmt::format("{} is {}, and cannot be told for the {} by {} patches of {}; set it "
                                    "with output.config",
                                    path, stated, present[0], present[1], m_witness));
            }
        }
    }

    void followPatch(const Extent &former)
    {
        const bool isOfTimm = m_mending.component.library == "timm";
        const std::string path = sectionOf(isOfTimm ? "" : m_paths[0]) +
                                 listIn(known("image"), "patch")[isOfTimm ? 1 : 0].asText();
        const Value *stated = m_config.before(path);
        if (!stated || extentOf(*stated) == former)
            m_config.require(path, spelledLike(m_config.after(path), m_patch), m_mending.shown(*m_kernel.is),
                             spelledLike({}, former));
    }

    std::optional<Extent> newSize(std::int64_t tokens, const Extent &formerGrid,
                                  const std::optional<Extent> &unchanged)
    {
        std::vector<std::string> stated = m_paths;
        stated.emplace_back("model_args.img_size");
        for (const std::string &path : stated) {
            const std::optional<Extent> size =
                m_config.isPatched(path) ? extentOf(m_config.after(path)) : std::nullopt;
            const std::int64_t patches = size ? (*size)[0] / m_patch[0] * ((*size)[1] / m_patch[1]) : 0;
            if (size && patches != tokens)
                m_config.problem(
                    fmt::format("output.config sets {} to {}, which makes {} patches, but {} has {}", path,
                                describe(m_config.after(path)), patches, m_witness, tokens));
            if (size)
                return size;
        }
        const Shape &shape = m_table.is->tensor->shape();
        const Shape &given = m_table.is->grid;
        const auto side =
            static_cast<std::int64_t>(std::sqrt(static_cast<double>(std::max<std::int64_t>(tokens, 0))));
        const Extent grid = shape.size() == 4                         ? Extent{shape[1], shape[2]}
                            : given.size() == 2                       ? Extent{given[0], given[1]}
                            : tokens == formerGrid[0] * formerGrid[1] ? formerGrid
                                                                      : Extent{side, side};
        if (grid[0] * grid[1] != tokens || tokens == 0) {
            m_config.problem(
                fmt::format("{} cannot be told from the {} patches of {}, which make no square; state "
                            "it with output.config",
                            m_paths[0], tokens, m_witness));
            return std::nullopt;
        }
        return grid == formerGrid && unchanged ? *unchanged
                                               : Extent{grid[0] * m_patch[0], grid[1] * m_patch[1]};
    }

    Mending &m_mending;
    ConfigFile &m_config;
    Counterparts &m_table;
    Counterparts &m_kernel;
    std::string m_witness;
    std::vector<std::string> m_paths;
    Extent m_patch{};
};

} // namespace

void followImageSize(Mending &mending)
{
    std::vector<Counterparts *> tables;
    std::vector<Counterparts *> kernels;
    for (Counterparts &pair : mending.pairs) {
        const std::size_t rank = pair.was->tensor->rank();
        if (rank < 2 || rank > 4 || rank != pair.is->tensor->rank() ||
            pair.was->name.find("embed") == std::string::npos || pair.was->tensor->count() == 0 ||
            pair.is->tensor->count() == 0)
            continue;
        if (endsWithOneOf(listIn(known("image"), "tables"), moduleOf(pair.was->name)))
            tables.push_back(&pair);
        else if (rank == 4 && endsWithOneOf(listIn(known("image"), "kernels"), moduleOf(pair.was->name)))
            kernels.push_back(&pair);
    }
    const Value &config = mending.config.original();
    for (Counterparts *table : tables) {
        const auto kernel = std::ranges::find_if(kernels, [&](const Counterparts *one) {
            return sectionsOf(config, one->was->key) == sectionsOf(config, table->was->key);
        });
        if (kernel != kernels.end())
            ImageSize(mending, *table, **kernel).follow();
    }
}

} // namespace tensorgraft::config
