#pragma once

#include "core/prove/links.h"
#include "core/prove/repair/alignment.h"
#include "core/prove/repair/guesses.h"

// What a search does not choose: buffers that are no weights, and tensors that a graph never reads.
namespace tensorgraft::proving {

std::vector<std::string> unreadWeightsOf(const Side &side);

/// The source's tensors for the student's buffers of indices and the like, where the matcher is sure of them.
Replacements linkedBuffers(const matching::TensorLinks &links, const Models &models);

/// The ways that the search chose, and for the student's other tensors the matcher's, or their own values.
JudgedWays completed(const Alignment &alignment, const Guesses &guesses);

/// Whether the way is one that held for a like layer among the `proved`, from a source of its own. That is
/// all that can speak for an idle weight.
bool isLikeProved(const std::string &key, const JudgedWays &ways, const std::set<std::string> &proved);

} // namespace tensorgraft::proving
