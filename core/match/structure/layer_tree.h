#pragma once

#include "core/checkpoint/root.h"
#include "core/match/names/meaning.h"
#include "core/match/names/numbered_key.h"

#include <deque>

namespace tensorgraft::matching {

/// A tensor to be matched.
struct Entry {
    /// Relative to the root; it lives as long as the checkpoint.
    std::string_view key;
    TensorPtr tensor;
    /// What to match it by, when that is not its key.
    std::string alias;
};

std::vector<Entry> entriesOf(const Rooted &rooted);

/// One tensor of a layer.
struct Member {
    Role role = Role::Weight;
    std::string_view key;
    TensorPtr tensor;
    /// The leaf's name in the conventions, or empty.
    std::string_view leaf;
};

/// The tensors of one layer: a weight, its bias, its running statistics.
struct Layer {
    /// With the numbers by which it is matched, and as it is written where those differ.
    std::string name;
    std::string writtenName;
    NumberedKey numbered;
    /// How many of the name's numbers, from the left, count repeated blocks.
    std::size_t repeats = 0;
    /// A bit for each number that tells nothing new: a version, or a stage's number said again.
    std::uint64_t redundant = 0;
    /// By role, so that the weight comes first.
    std::vector<Member> members;
    const Meaning *meaning = nullptr;
    Layout layout = Layout::Unknown;
    /// Whether a bias has shown the layout, here or in a sibling.
    bool layoutShown = false;
    /// Looked up by row, and so never transposed between frameworks.
    bool isTable = false;
    /// In the file.
    std::size_t position = 0;
    /// For a batch norm, the layer whose outputs it takes, if that is plain.
    const Layer *feeder = nullptr;
    /// Whether only the file's order says so.
    bool feederIsGuessed = false;
    /// Why its numbers may count in another way than the other model's, or null; and the layer that would
    /// then stand in its place, or null.
    const char *numberingDoubt = nullptr;
    const Layer *standIn = nullptr;

    const Member &main() const { return members.front(); }
    const Shape &shape() const { return main().tensor->shape(); }
    const Member *member(Role role) const;
    /// A token table or a head, which many models hold as one tensor.
    bool isOftenTied() const { return shape().size() == 2 && repeats == 0 && (says("head") || says("word")); }
    /// Two vectors are a norm, whether or not the name says so.
    bool looksLikeNorm() const { return shape().size() == 1 && members.size() > 1; }
    bool says(std::string_view word) const { return hasWord(meaning->words, word); }
    /// How many of its numbers to blank so that the outer `depth` levels of blocks fall together.
    std::size_t blanksAt(std::size_t depth) const;
    /// The name with `#` for the numbers of its blocks, as messages give it.
    std::string generalName() const { return writtenName.empty() ? numbered.blanked(repeats) : writtenName; }
    /// The size of the output axis, taken to be the first where the layout is unknown.
    std::int64_t outputs() const;
    /// The layout that its leaf's framework uses, whatever this tensor has.
    Layout usualLayout() const;
    /// The skeleton of the innermost repeated block that holds it; empty outside any.
    std::string_view block() const { return repeats == 0 ? "" : numbered.through(repeats - 1); }
};

using Layers = std::vector<const Layer *>;

/// A model's tensors, grouped into layers.
class LayerTree {
public:
    LayerTree(const std::vector<Entry> &entries, bool orderHasMeaning, const Context &context);
    LayerTree(const LayerTree &) = delete;
    LayerTree &operator=(const LayerTree &) = delete;

    const Layers &layers() const { return m_layers; }
    /// The number of tensors.
    std::size_t size() const { return m_byKey.size(); }
    bool orderHasMeaning() const { return m_orderHasMeaning; }
    /// Null for a key that is not here.
    const Layer *layerOf(std::string_view key) const;
    /// Whether any layer's name has that word.
    bool says(std::string_view word) const;
    bool hasKeyWith(std::string_view text) const;

    using Renumbering = std::function<void(Numbers &)>;
    /// Matches these layers by other numbers than their names have. Call countBlocks() afterwards.
    void renumber(const Layers &layers, const Renumbering &change);
    /// Notes that these layers may have to change places in that way. `doubt` must outlive the tree.
    void doubtNumbers(const Layers &layers, const Renumbering &change, const char *doubt);
    /// Finds which numbers count repeated blocks.
    void countBlocks();

    /// What is left of the layers without the keys that are taken. The members of one that has lost its
    /// weight stand alone.
    Layers remainder(const std::function<bool(std::string_view)> &isTaken);
    /// A layer of that one tensor.
    const Layer *alone(const Layer &layer, const Member &member);

private:
    void gather(const std::vector<Entry> &entries);
    void findRepeats();
    void findRedundantNumbers();
    void findGates();
    void findLayouts();
    void findFeeders();
    const Meaning *meaningOf(const Layer &layer, const std::string &implied = {});

    bool m_orderHasMeaning;
    Context m_context;
    std::deque<Layer> m_storage;
    Layers m_layers;
    std::unordered_map<std::string_view, Layer *> m_byKey;
    std::unordered_map<std::string, Meaning> m_meanings;
};

/// Without the axes of size one.
Shape squeezed(const Shape &shape);

} // namespace tensorgraft::matching
