#pragma once

namespace tensorgraft {

class Workspace;

/// Adds further sources, adapters and merging to a tab. What it makes belongs to the workspace.
void attachSources(Workspace &workspace);

} // namespace tensorgraft
