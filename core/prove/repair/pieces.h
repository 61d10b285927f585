#pragma once

#include "core/prove/repair/way.h"

#include <set>

namespace tensorgraft::proving {

/// The student, with each weight that its code only cuts up as several: the layers of a stack, or the
/// directions of a recurrent layer. Each piece can then be found by itself.
class Pieces {
public:
    explicit Pieces(const Side &student);

    bool empty() const { return m_pieces.empty(); }
    /// Whether pieces are used one after another, or at every step, so that no choice for the whole could
    /// show a gain.
    bool areInSeries() const { return m_areInSeries; }
    Program program() const;
    /// The ways for the student as it is. A weight is left out unless all of its pieces have one.
    Ways assembled(Ways ways, const WayMaker &maker) const;

private:
    struct Piece {
        std::string key;
        /// Along each axis of the whole.
        Shape starts;
        Shape sizes;
        /// Those that are this piece, and that something other than a cut takes.
        std::vector<ValueId> values;
    };

    void addPiecesOf(const std::string &key, ValueId whole, const std::vector<int> &depths);
    std::optional<Term> joinedPieces(std::vector<std::pair<const Piece *, Term>> parts,
                                     std::size_t firstAxis) const;
    const Shape &shapeOf(const Piece &piece) const { return m_student.flow.shapeOf(piece.values[0]); }

    const Side &m_student;
    std::map<std::string, std::vector<Piece>> m_pieces;
    std::set<NodeId> m_cuts;
    bool m_areInSeries = false;
};

} // namespace tensorgraft::proving
