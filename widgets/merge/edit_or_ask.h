#pragma once

#include "widgets/document/document.h"

class QWidget;

namespace tensorgraft {

/// Runs on a worker. May throw Error.
using MergeEdit = std::function<PlanRequest(const PlanRequest &, merging::MergeWriter &)>;

/// One undo step. Where it would cost rules that the user wrote, it first names them and asks, over the
/// window of `owner`. `done` is called once the edit is made.
void editOrAsk(Document &document, QWidget &owner, const QString &title, const MergeEdit &edit,
               const std::function<void()> &done = {});

} // namespace tensorgraft
