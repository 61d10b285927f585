#pragma once

#include "core/base/diagnostic.h"
#include "core/diff/difference.h"
#include "core/run/keyed_tensors.h"

namespace tensorgraft {

constexpr Tolerance defaultOutputTolerance{.atol = 1e-4};

/// The first axis counts them, unless it is the only one.
std::int64_t samplesIn(const Tensor &output);

/// One output of the teacher beside the student's. Either tensor may be null, or only a shape.
struct OutputPair {
    enum class Status { Agree, Differ, NotFinite, Empty, OtherShape, OnlyTeacher, OnlyStudent };

    KeyedTensor teacher;
    KeyedTensor student;
    Status status = Status::Differ;
    /// Of the student from the teacher, when the status is Agree or Differ.
    std::optional<Difference> difference;
    /// The share of rows, along the last axis, whose largest element is the same. Needs two axes.
    std::optional<double> top1;
    /// The position on the first axis with the largest error.
    std::int64_t worstSample = 0;

    /// "output" for a bare tensor.
    std::string name() const;
    bool isPaired() const { return teacher.tensor && student.tensor; }
};

/// As JSON spells it.
std::string_view statusName(OutputPair::Status status);

struct Agreement {
    std::vector<OutputPair> outputs;
    Diagnostics diagnostics;

    /// Never without a pair, nor with one that is empty, holds NaN, or has two shapes. An output without a
    /// partner does not count.
    bool holds() const;
    /// The worst among the pairs; empty unless all could be measured.
    std::optional<double> maxAbs() const;
    std::optional<double> cosine() const;
    std::optional<double> top1() const;
    /// "largest error 2e-06, cosine 1.000000, top-1 100.0%", or why there are none.
    std::string figures() const;
};

} // namespace tensorgraft
